"""A job, and whether its outputs are still right. No other module answers that."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from showtell.cache.digests import code_digest, output_digest
from showtell.cache.keys import job_key
from showtell.cache.paths import patterns
from showtell.cache.records import Record, force_file, pending_force
from showtell.io.files import read_json, write_json

Source = Sequence[Any]  # a function of planning/sources.py by name, then its arguments


@dataclass(eq=False)
class Job:
    """Its wildcards, settings, options, inputs and outputs are its stage's arguments, by name."""

    rule: str
    stage: str  # a module of stages/, and its function unless that is `run`
    wildcards: dict[str, Any]
    settings: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, "Job | list[Job] | None"] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)  # what no job of ours makes
    options: dict[str, Any] = field(default_factory=dict)  # do not change its result
    after: list["Job"] = field(default_factory=list)  # must come first, but are not read
    origins: list["Job"] = field(default_factory=list)  # build models that are its sources
    fills_folder: bool = False  # x.json stands for the folder x beside it
    always: bool = False  # never fresh, because it lists paths, which may move
    check: Callable[[], object] = object  # refuses, before any job runs, what could not work

    @cached_property
    def reads(self) -> list["Job"]:
        groups = (one if isinstance(one, list) else [one] for one in self.inputs.values())
        return [job for group in groups for job in group if job]

    @cached_property
    def upstream(self) -> list["Job"]:
        """Itself, and every job that leads to it."""
        return [self, *dict.fromkeys(job for read in self.reads for job in read.upstream)]

    @cached_property
    def key(self) -> str:
        # Shards share a key, so that their number changes nothing that follows.
        own = {name: str(value) for name, value in self.wildcards.items() if name != "shard"}
        inputs = [*dict.fromkeys(job.key for job in self.reads)]
        return job_key(self.stage, {"wildcards": own} | self.settings, inputs)

    @cached_property
    def outputs(self) -> dict[str, Path]:
        values = self.wildcards | {"key": self.key[:8]}
        return {name: Path(out.format(**values)) for name, out in patterns(self.rule).items()}

    @property
    def out(self) -> Path:
        return self.outputs["out"]


class Cache:
    """The working folder as one command finds it."""

    def __init__(self, read: Callable[[Source], str | None], asked: Callable[[Job], bool]) -> None:
        """`asked` says whether the command forces a job."""
        self._read_source, self._asked = read, asked
        self._sources: dict[str, str | None] = {}
        self._record = cache(lambda job: Record.of(job.out))
        self._pending = cache(lambda job: pending_force(job.key, job.out))
        self.is_fresh = cache(self._is_fresh)

    def _is_fresh(self, job: Job) -> bool:
        record = self._record(job)
        # Some outputs only list what lies in a folder, which must then be there too.
        listed = [job.out.with_suffix("")] * job.fills_folder
        listed += [Path(record.claim)] if record.claim and job.out.suffix == ".json" else []
        return (
            record.key == job.key
            and not job.always
            and all(path.exists() for path in listed)
            and record.content == [*map(output_digest, job.outputs.values())]
            and self.is_unchanged_since(record, job)
        )

    def is_unchanged_since(self, record: Record, job: Job) -> bool:
        """Whether nothing that leads to a job has changed, or been forced, since this record."""
        for one in job.upstream:
            latest = self._record(one)
            if (
                any(map(self.is_forced, [one, *one.after]))
                or self._pending(one)
                or (latest.key == one.key and latest.forced_at > record.forced_at)
                or any(model.out.exists() and not self.is_fresh(model) for model in one.origins)
            ):
                return False
        return self.has_same_sources(record, job)

    def has_same_sources(self, record: Record, job: Job) -> bool:
        """A source that is gone, such as a deleted download, is as the jobs last saw it."""
        seen = [self._record(j).sources for j in job.upstream if self._record(j).key == j.key]
        for label, source in (pair for one in job.upstream for pair in one.sources.items()):
            if label not in self._sources:
                self._sources[label] = self._read_source(source)
            now = {self._sources[label] or sources.get(label) for sources in [{}, *seen]}
            if now - {None, record.sources.get(label)}:
                return False
        return True

    def has_weights_of(self, folder: Path, run: Job) -> bool:
        """Whether a published model can stand in for a training run that has been deleted."""
        record = Record.of(folder)
        whole = run.key in record.inputs and record.content == [output_digest(folder)]
        return whole and self.is_unchanged_since(record, run)

    def is_forced(self, job: Job) -> bool:
        # Rows are keyed by their photo, so only this makes them follow new crops.
        return self._asked(job) or any(r.rule == "crop" and self._asked(r) for r in job.reads)

    def start_forcing(self, jobs: list[Job]) -> None:
        """Note the forced jobs. If a kill left such notes, and no code was edited, they go on."""
        files = [force_file(job.key, job.out) for job in jobs if self.is_forced(job)]
        notes = [read_json(file) for file in files if file.exists()]
        same = len(notes) == len(files) and all(n["code"] == code_digest() for n in notes)
        note = {"when": time.time_ns(), "code": code_digest()}
        for file in [] if same else files:
            write_json(file, note)

    def end_forcing(self, jobs: list[Job]) -> None:
        for job in {one for asked in jobs for one in asked.upstream}:
            if not pending_force(job.key, job.out):
                force_file(job.key, job.out).unlink(missing_ok=True)
