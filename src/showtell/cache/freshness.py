"""Whether a job's outputs are still right, and if not, why. No other module answers that."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from showtell.cache.digests import output_digest
from showtell.cache.forcing import pending_force
from showtell.cache.jobs import Job, Source
from showtell.cache.records import Record
from showtell.errors import some


class Cache:
    """The working folder as one command finds it. Each question is answered once."""

    def __init__(
        self,
        read_source: Callable[[Source], str | None],
        job_at: Callable[[Path], Job],
        command_forces: Callable[[Job], bool],
    ) -> None:
        self._read_source = read_source
        self._job_at = job_at
        self._command_forces = cache(command_forces)
        self._digests: dict[str, str | None] = {}  # of the sources, by label
        self._record = cache(lambda job: Record.of(job.out))
        self._pending_force = cache(lambda job: pending_force(job.key, job.out))
        self.why_stale = cache(self._why_stale)

    def is_fresh(self, job: Job) -> bool:
        return self.why_stale(job) is None

    def _why_stale(self, job: Job) -> str | None:
        record = self._record(job)
        if not record.key:
            return "there is no record of how it was made"
        if record.key != job.key:
            return _changed_settings(record, job)
        if change := self._change_since(record, job):
            return change
        if record.content != [output_digest(path) for path in job.outputs.values()]:
            return "its output was edited or deleted"
        if not all(folder.exists() for folder in _listed_folders(job, record)):
            return "the files that it lists were deleted"
        if job.places:
            places = self._read_source(job.places)
            if places is None or places != record.places:
                return f"{job.places.about} moved"
        return None

    def _change_since(self, record: Record, job: Job) -> str | None:
        """What has been forced or changed, anywhere before a job, since this record was left."""
        for earlier in job.upstream:
            if any(self.is_forced(step) for step in (earlier, *earlier.after)):
                return f"{earlier.rule} is forced"
            latest = self._record(earlier)
            forced_since = latest.key == earlier.key and latest.forced_at > record.forced_at
            if forced_since or self._pending_force(earlier):
                return f"{earlier.rule} was forced"
            for origin in earlier.origins:
                if origin.exists() and not self.is_fresh(self._job_at(origin)):
                    return f"{origin} is out of date"
        source = self.changed_source(record, job)
        return f"{source.about} changed" if source else None

    def changed_source(self, record: Record, job: Job) -> Source | None:
        """The first source of a job, or of one before it, that is not as in this record."""
        sources = {label: s for step in job.upstream for label, s in step.sources.items()}
        for label, source in sources.items():
            if label not in self._digests:
                self._digests[label] = self._read_source(source)
            now = self._digests[label]
            seen = {now} if now else self._last_seen(label, job)
            if seen - {None, record.sources.get(label)}:
                return source
        return None

    def _last_seen(self, label: str, job: Job) -> set[str | None]:
        """A source that is gone, such as a deleted download, counts as the jobs last saw it."""
        records = [(step.key, self._record(step)) for step in job.upstream]
        return {record.sources.get(label) for key, record in records if record.key == key}

    def has_weights_of(self, folder: Path, run: Job) -> bool:
        """Whether a model folder holds what this training job would give."""
        record = Record.of(folder)
        if run.key not in record.inputs or record.content != [output_digest(folder)]:
            return False
        return self._change_since(record, run) is None

    def is_forced(self, job: Job) -> bool:
        # Rows are saved under their photo's digest, so they would not follow new crops otherwise.
        crops = [read for read in job.reads if read.rule == "crop"]
        return any(self._command_forces(step) for step in (job, *crops))


def is_behind(out: Path, read: Path) -> bool:
    """Whether an output was made from an earlier state of a file that it read.

    It needs no settings. Of a copy without its record, nothing is known.
    """
    later = Record.of(out)
    earlier = Record.of(read)
    if not later.key or not earlier.key:
        return False
    same_sources = earlier.sources.items() <= later.sources.items()
    forced_since = earlier.forced_at > later.forced_at
    return earlier.key not in later.inputs or not same_sources or forced_since


def _changed_settings(record: Record, job: Job) -> str:
    before = record.settings
    now = job.settings_upstream()
    names = sorted(name for name in before | now if before.get(name) != now.get(name))
    if before and names:
        return f"the setting {some(names, 3)} changed"
    return "its settings or the version of showtell changed"


def _listed_folders(job: Job, record: Record) -> list[Path]:
    """Some outputs are only receipts for files that lie elsewhere."""
    folders = []
    if job.fills_folder:
        folders.append(job.out.with_suffix(""))
    if record.claim and job.out.suffix == ".json":
        folders.append(Path(record.claim))
    return folders
