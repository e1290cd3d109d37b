"""The four formats that users store, each with its own number and migrations.

A migration is a function in `migrations.py`, listed here under its format.
"""

from collections.abc import Callable, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from showtell.errors import ShowtellError


class Format(NamedTuple):
    name: str
    migrations: Sequence[Callable[[Any], Any]] = ()  # from 1 to 2, from 2 to 3, …

    @property
    def number(self) -> int:
        return len(self.migrations) + 1

    def upgrade(self, stored: Any, path: Path) -> Any:
        """A mapping that was read from `path`, in today's format. The file is left as it is."""
        found: Any = stored.get("format") if isinstance(stored, dict) else None
        if not isinstance(found, Integral):
            raise ShowtellError(
                f"{path}: it has no format number, so is none of showtell's {self.name}."
            )
        if found not in range(1, self.number + 1):
            raise ShowtellError(
                f"{path}: it has format {found}, and this showtell reads {self.name} up to format "
                f"{self.number}. Upgrade showtell to open what a newer one wrote."
            )
        for migrate in self.migrations[int(found) - 1 :]:
            stored = migrate(stored)
        return stored | {"format": self.number}


STORE = Format("feature stores")
MODEL = Format("model folders")
STATE = Format("training state")
REPORT = Format("reports")
