"""The record that each job leaves with its outputs: what they were made from."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from showtell.cache.paths import record_of
from showtell.io.files import read_json, write_json

CLAIMS = ".claims"  # in a saved folder: the records of the jobs that have used it


@dataclass
class Record:
    key: str = ""
    inputs: list[str] = field(default_factory=list)  # keys of the jobs that it read
    upstream: list[str] = field(default_factory=list)  # and of all those before them
    # Digests of the settings, and of the users' files, weights and downloads, that those jobs read.
    settings: dict[str, str] = field(default_factory=dict)
    sources: dict[str, str | None] = field(default_factory=dict)
    places: str | None = None  # a digest of the paths that its output lists
    forced_at: int = 0  # when it, or a job before it, was last forced
    claim: str | None = None  # its file in the saved folder that it worked in
    content: list[str | None] = field(default_factory=list)  # digests of its outputs

    @classmethod
    def of(cls, out: Path) -> "Record":
        """An output without a record gets an empty one, which fits no job."""
        path = record_of(out)
        return cls(**read_json(path)) if path.exists() else cls()

    def write(self, path: Path) -> None:
        write_json(path, asdict(self), indent=1)
