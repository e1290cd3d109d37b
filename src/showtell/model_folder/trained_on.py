"""Which photos a model has learnt from, so that it is never scored on them."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from showtell.errors import ShowtellError
from showtell.io.files import read_json, write_json

TRAINED_ON = "trained_on.json"


class TrainedOn(NamedTuple):
    """Its own training, that of the models it was fine-tuned from, and its consensus' index."""

    digests: frozenset[str] = frozenset()  # of the photos; or of the rows, if they were imported
    complete: bool = True  # false if it descends from a model that kept no such list

    def plus(self, other: "TrainedOn") -> "TrainedOn":
        return TrainedOn(self.digests | other.digests, self.complete and other.complete)

    @classmethod
    def of(cls, digests: Iterable[str]) -> "TrainedOn":
        return cls(frozenset(digests))

    @classmethod
    def read(cls, folder: Path) -> "TrainedOn":
        file = folder / TRAINED_ON
        if not file.exists():
            return UNKNOWN
        stored = read_json(file)
        try:
            return cls(frozenset(stored["digests"]), stored["complete"])
        except (KeyError, TypeError):
            raise ShowtellError(f"{file}: damaged. Restore it from a copy.") from None

    def write(self, folder: Path) -> None:
        stored = {"complete": self.complete, "digests": sorted(self.digests)}
        write_json(folder / TRAINED_ON, stored, indent=0)


UNKNOWN = TrainedOn(complete=False)
