"""The jobs that the settings describe, and which of them must run. It needs no Snakemake."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from showtell.cache.calls import Call, Read
from showtell.cache.freshness import Cache
from showtell.cache.jobs import Job
from showtell.cache.paths import output, rule_of
from showtell.cache.records import Record
from showtell.config.catalog import Catalog
from showtell.errors import ShowtellError
from showtell.planning import captioning, features, models
from showtell.planning.rules import RULES
from showtell.planning.sources import forget_scans, read_source

# Quick rules that may refuse the user's files or settings.
CHECKS = ("check_network", "same_features", "outside", "evidence")
TRAINING = ("train", "scst")


def _never(job: Job) -> bool:
    return False


class Plan:
    def __init__(
        self,
        catalog: Catalog,
        is_forced: Callable[[Job], bool] = _never,
        awaits_users_rule: Callable[[Job], bool] = _never,
    ) -> None:
        """`awaits_users_rule` says whether a file behind a job is about to be written anew."""
        forget_scans()
        self.catalog = catalog
        self.cache = Cache(read_source, self.job_at, is_forced)
        self.jobs: dict[Path, Job] = {}  # those that have been asked for, by their output
        self._awaits_users_rule = awaits_users_rule
        self._checks_before: dict[Path, dict[Path, Job]] = defaultdict(dict)
        self._path_to_read = cache(self._find_path_to_read)

    def job(self, rule: str, wildcards: Mapping[str, str]) -> Job:
        out = output(rule, **wildcards)
        if out not in self.jobs:
            job = self._build(rule, wildcards)
            if job.out != out:
                raise ShowtellError(f"{out}: a fold has none of its own. It shares {job.out}.")
            self._refuse_circle(job, ())
            self.jobs[out] = job
        return self.jobs[out]

    def job_at(self, target: str | Path) -> Job:
        found = rule_of(target)
        if not found:
            raise ShowtellError(
                "no rule makes this. A target is a path such as reports/coco_m2.json."
            )
        return self.job(*found)

    def _build(self, rule: str, wildcards: Mapping[str, str]) -> Job:
        if plan := RULES[rule].plan:
            return plan(self.catalog, **wildcards)
        out = output(rule, **wildcards)
        datasets = self.catalog.names("datasets")
        for dataset in [wildcards["dataset"]] if "dataset" in wildcards else datasets:
            for job in self.configured(dataset, [wildcards.get("seed", "0")]):
                if job.out == out:
                    return job
        raise ShowtellError(f"{out}: no model in the settings needs this any more.")

    def _refuse_circle(self, job: Job, behind: tuple[Path, ...]) -> None:
        """A setting may name another job's output, such as a model folder, but not its own."""
        for origin in {path for step in job.upstream for path in step.origins}:
            if origin in behind:
                raise ShowtellError(f"{origin} is made from itself. Name another in the settings.")
            found = rule_of(origin)
            assert found
            self._refuse_circle(self._build(*found), (*behind, origin))

    def configured(self, dataset: str, seeds: list[str]) -> Iterator[Job]:
        """The jobs of every model and extractor on a data set."""
        catalog = self.catalog
        names = catalog.names("models")
        names += [f"{name}-seed{seed}" for seed in seeds for name in names]
        last_jobs = [features.store(catalog, dataset, name) for name in catalog.names("extractors")]
        for name in names:
            with suppress(ShowtellError):  # this model has no target on this data set
                last_jobs += [captioning.decode(catalog, dataset, name, s) for s in ("val", "test")]
        for last in last_jobs:
            for job in last.upstream:
                yield job
                yield from job.after

    def why_stale(self, job: Job) -> str | None:
        try:
            return self.cache.why_stale(job)
        except ShowtellError:
            if not self._awaits_users_rule(job):
                raise
            return "a rule of yours is yet to write its files"

    def dependencies(self, job: Job) -> list[Job]:
        """The jobs whose outputs it reads, or needs to be there."""
        jobs = job.reads + job.after + [self.job_at(origin) for origin in job.origins]
        return [self.jobs.setdefault(earlier.out, earlier) for earlier in jobs]

    def needs(self, job: Job) -> list[Job]:
        """The jobs that must be up to date before this one runs. Refuses one that cannot work."""
        try:
            for check in job.checks:
                check()
        except ShowtellError:
            if not self._awaits_users_rule(job):
                raise
        self._put_checks_first(job)
        replaced = {read.out for read in job.reads if self._path_to_read(job, read) != read.out}
        return [earlier for earlier in self.dependencies(job) if earlier.out not in replaced]

    def checks_before(self, job: Job) -> list[Job]:
        """Quick jobs that it does not need, but whose failure would make its long work useless."""
        checks = self._checks_before[job.out].values()
        return [self.jobs.setdefault(check.out, check) for check in checks]

    def _put_checks_first(self, job: Job) -> None:
        """Priorities are not enough: with cores for both, the long work would start as well."""
        if job.rule == "extract_grid":
            crops, weights = job.reads
            self._checks_before[crops.out][weights.out] = weights
        steps = [step for earlier in job.upstream for step in (earlier, *earlier.after)]
        runs = [step for step in steps if step.rule in TRAINING]
        for check in steps:
            # Captions that a model writes can only be checked after its training.
            if check.rule in CHECKS and not any(step.origins for step in check.upstream):
                for run in runs:
                    self._checks_before[run.out][check.out] = check

    def due(self, job: Job, found: dict[Path, Job]) -> dict[Path, Job]:
        """Add to `found` all that must run for this job, each after what it needs."""
        if job.out not in found and self.why_stale(job):
            for earlier in self.needs(job) + self.checks_before(job):
                self.due(earlier, found)
            found[job.out] = job
        return found

    def _find_path_to_read(self, job: Job, read: Job) -> Path:
        """If a training output is gone, reuse the weights of a folder in models/ that will stay."""
        if job.rule != "model" or read.rule not in TRAINING:
            return read.out
        if not self.why_stale(read) or self._awaits_users_rule(read):
            return read.out
        folders = sorted(job.out.parent.glob(f"{job.wildcards['dataset']}_*"))
        folders.sort(key=lambda folder: Record.of(folder).forced_at, reverse=True)
        for folder in folders:
            if self._keeps_weights(folder, read) and self.cache.has_weights_of(folder, read):
                return folder
        return read.out

    def _keeps_weights(self, folder: Path, run: Job) -> bool:
        """False if the settings now give this folder the weights of another run."""
        try:
            job = models.model_folder(self.catalog, *folder.name.split("_", 1))
        except ShowtellError:  # it is no longer in the settings, so nothing writes to it
            return True
        return any(read.key == run.key for read in job.reads)

    def call(self, job: Job) -> Call:
        """All that `showtell stage` needs to do the job and to record it."""
        arguments: dict[str, Any] = self.catalog.top.only("device", "save_seconds")
        arguments |= job.wildcards | job.settings | job.options
        for name, value in job.inputs.items():
            if isinstance(value, list):
                arguments[name] = [self._path_to_read(job, read) for read in value]
            else:
                arguments[name] = self._path_to_read(job, value) if value else None
        if job.links:
            links = job.links.items()
            arguments["links"] = [name for name, out in links if out in self.jobs or out.exists()]
        arguments |= job.outputs
        reads = []
        for read in job.reads:
            labels = dict.fromkeys(label for step in read.upstream for label in step.sources)
            reads.append(Read(self._path_to_read(job, read), read.key, list(labels)))
        record = Record(
            key=job.key,
            inputs=[read.key for read in job.reads],
            upstream=sorted({step.key for step in job.upstream}),
            settings=job.settings_upstream(),
        )
        outputs = list(job.outputs.values())
        arguments = to_jsonable_python(arguments, by_alias=True)
        return Call(job.stage, arguments, reads, outputs, record, job.sources, job.places)
