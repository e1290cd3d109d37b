"""What planning hands to a job's process, in a file named after the job's output.

So a cluster's job does what was planned, and reads neither the settings nor the data set again.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from showtell.cache.jobs import Source
from showtell.cache.paths import MEMO
from showtell.cache.records import Record
from showtell.errors import ShowtellError
from showtell.io.files import read_json, write_json


@dataclass
class Read:
    """One input of a job."""

    path: Path
    key: str  # that its record must have
    sources: list[str]  # the labels of the sources behind it


@dataclass
class Call:
    stage: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    reads: list[Read] = field(default_factory=list)
    outputs: list[Path] = field(default_factory=list)
    record: Record = field(default_factory=Record)  # as far as planning knows it
    sources: dict[str, Source] = field(default_factory=dict)
    places: Source | None = None
    # Of a job that was fresh when it was planned: the sources that a user's rule may still change.
    fresh_unless: dict[str, Source] | None = None
    stamp: Path | None = None  # the file that made Snakemake start it
    error: str | None = None  # why it could not be planned

    def write(self, rule: str, out: Path) -> None:
        write_json(_file(rule, out), to_jsonable_python(self, by_alias=True), indent=1)

    @classmethod
    def read(cls, rule: str, out: Path) -> "Call":
        file = _file(rule, out)
        if not file.exists():
            raise ShowtellError(f"{out} has not been planned. Ask for it with `showtell run`.")
        return TypeAdapter(cls).validate_python(read_json(file))


def _file(rule: str, out: Path) -> Path:
    return MEMO / "calls" / rule / f"{out}.json"
