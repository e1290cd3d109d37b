"""The jobs that the settings describe, as a scheduler asks for them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from showtell.cache.jobs import Cache, Job
from showtell.cache.paths import output
from showtell.cache.records import Record
from showtell.config.catalog import Catalog
from showtell.errors import ShowtellError
from showtell.planning import data, features, models, reports
from showtell.planning.sources import read_source

CHECKS = ("check_network", "outside", "evidence")


class Plan:
    def __init__(self, catalog: Catalog, forced: Callable[[Job], bool] = lambda _: False) -> None:
        self.catalog, self.cache = catalog, Cache(read_source, forced)
        self.jobs: dict[Path, Job] = {}  # those that were asked for, and what they wait for
        self._waits = defaultdict[Path, dict[Path, Job]](dict)
        self._path = cache(self._path_to_read)

    def job(self, rule: str, wildcards: Mapping[str, str]) -> Job:
        if (out := output(rule, **wildcards)) not in self.jobs and "key" in wildcards:
            seeds = [wildcards.get("seed", "0")]
            for dataset in {wildcards.get("dataset", d) for d in self.catalog.names("datasets")}:
                self.jobs |= {j.out: j for j in self.configured(dataset, seeds) if j.out == out}
            if out not in self.jobs:
                raise ShowtellError(f"{out}: no model in the settings needs this any more.")
        elif out not in self.jobs:  # a function of the rule's name takes its wildcards
            module = next(m for m in (data, features, models, reports) if hasattr(m, rule))
            named = {"name" if key == "model" else key: w for key, w in wildcards.items()}
            self.jobs[out] = getattr(module, rule)(self.catalog, **named)
        return self.jobs[out]

    def configured(self, dataset: str, seeds: list[str]) -> Iterator[Job]:
        """The jobs of every model and extractor on a data set."""
        catalog, names = self.catalog, self.catalog.names("models")
        last = [features.store(catalog, dataset, name) for name in catalog.names("extractors")]
        for name in [f"{name}-seed{seed}" for seed in seeds for name in names] + names:
            with suppress(ShowtellError):  # no target on this data set
                last += [reports.decode(catalog, dataset, name, s) for s in ("val", "test")]
        return (job for one in last for step in one.upstream for job in (step, *step.after))

    def needs(self, job: Job) -> list[Job] | None:
        """The jobs that must be up to date before this one runs, or None if it need not run."""
        if self.cache.is_fresh(job):
            return None
        job.check()
        if crops := job.inputs.get("crops"):  # extractors share them, so only now is this known
            assert isinstance(crops, Job)
            crops.after += [read for read in job.reads if read.rule == "weights"]
        self._checks_first(job)
        needed = [j for j in job.reads if self._path(job, j) == j.out] + job.after + job.origins
        needed += self._waits[job.out].values()
        return [self.jobs.setdefault(one.out, one) for one in needed]

    def _checks_first(self, job: Job) -> None:
        """A bad file must stop a run before its training, also where there are cores for both."""
        steps = (step for one in job.upstream for step in (one, *one.after) if step.rule in CHECKS)
        # Captions that a model writes can only be checked after its training.
        checks = {j.out: j for j in steps if not any(one.origins for one in j.upstream)}
        for run in (one for one in job.upstream if one.rule in ("train", "scst")):
            self._waits[run.out] |= checks

    def _path_to_read(self, job: Job, read: Job) -> Path:
        """A model whose run has been deleted is made from a published one, if that will stay."""
        if job.rule == "model" and read.rule in ("train", "scst") and not self.cache.is_fresh(read):
            folders = sorted(job.out.parent.glob(f"{job.wildcards['dataset']}_*"))
            for folder in sorted(folders, key=lambda folder: -Record.of(folder).forced_at):
                now = [read]
                with suppress(ShowtellError):  # one that is no longer in the settings stays too
                    now = models.model(self.catalog, *folder.name.split("_", 1)).reads
                if read.key in (one.key for one in now) and self.cache.has_weights_of(folder, read):
                    return folder
        return read.out

    def call(self, job: Job) -> dict[str, Any]:
        """All that `showtell stage` needs to do the job and to record it, as plain data."""

        def paths(read: Any) -> Any:
            return [*map(paths, read)] if isinstance(read, list) else read and self._path(job, read)

        values = self.catalog.top.only("device", "save_seconds") | job.wildcards | job.settings
        values |= job.options | {key: paths(read) for key, read in job.inputs.items()} | job.outputs
        record = {"key": job.key, "inputs": [one.key for one in job.reads]}
        record["upstream"] = sorted({one.key for one in job.upstream})
        call = {"arguments": values, "record": record, "sources": job.sources}
        reads = [[paths(j), j.key, [s for u in j.upstream for s in u.sources]] for j in job.reads]
        files = {"reads": reads, "outputs": [*job.outputs.values()]}
        return to_jsonable_python(call | files, by_alias=True)
