"""The record that each job leaves with its outputs, and the job's own view of the cache."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from showtell.cache.digests import output_digest
from showtell.cache.paths import FORCED, record_of
from showtell.errors import ShowtellError
from showtell.io.files import digest, read_json, write_json

CLAIMS = ".claims"  # in a saved folder: the records of the work that has used it


@dataclass
class Record:
    key: str = ""
    inputs: list[str] = field(default_factory=list)  # keys of the jobs that it read
    upstream: list[str] = field(default_factory=list)  # and of all those before them
    # Digests of the users' files, weights and downloads that any of those jobs read.
    sources: dict[str, str | None] = field(default_factory=dict)
    forced_at: int = 0  # when one of them was last forced
    claim: str | None = None  # its file in the saved folder that it worked in
    content: list[str | None] = field(default_factory=list)  # digests of its outputs

    @classmethod
    def of(cls, out: Path) -> "Record":
        """Empty, which fits no job, if there is none."""
        return cls(**read_json(path)) if (path := record_of(out)).exists() else cls()


def force_file(key: str, out: Path) -> Path:
    return FORCED / f"{digest([key, str(out)])}.json"


def pending_force(key: str, out: Path) -> int:
    """When this job was forced, if it has not been computed anew since; else 0."""
    when = read_json(path)["when"] if (path := force_file(key, out)).exists() else 0
    return when if when > Record.of(out).forced_at else 0


class Work:
    """A job while it runs. If it is `forced`, its stage must use nothing saved before then."""

    def __init__(self, record: Record, reads: list[list[Any]], outputs: list[Path]) -> None:
        """`reads` has each input's path, the key that it must have, and its sources' labels."""
        self.record, self.outputs, before = record, outputs, Record.of(outputs[0])
        self.forced = pending_force(record.key, outputs[0])
        record.forced_at = max(self.forced, before.forced_at * (before.key == record.key))
        for path, key, labels in reads:
            found = Record.of(Path(path))
            if key not in (found.key, *found.inputs):  # a cluster's jobs read the settings anew
                raise ShowtellError(f"the settings have changed since {path} was made. Run again.")
            record.forced_at = max(record.forced_at, found.forced_at)
            for label in labels:
                value = found.sources.get(label)
                if record.sources.setdefault(label, value) != value:
                    record.sources[label] = "changed during the run"

    def use(self, folder: Path) -> Path:
        """Tell `clean` that this work lies in a saved folder."""
        name = digest([self.record.key, self.record.sources, str(self.outputs[0])])
        self.record.claim = str(folder / CLAIMS / f"{name}.json")
        write_json(Path(self.record.claim), asdict(self.record))
        return folder

    def finish(self) -> None:
        self.record.content = [*map(output_digest, self.outputs)]
        write_json(record_of(self.outputs[0]), asdict(self.record), indent=1)
