"""The one plain table that every caption file is read into."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

SAMPLE = 100  # rows or cells that a layout or a column's kind is told from


class Row(NamedTuple):
    place: str
    cells: dict[Any, Any]  # by heading: text, a number, or a list of those
    listed: bool = False  # in a list of images, as COCO's, where it need have no caption
    about: "Row | None" = None  # the listed row that names its image


class PackedPhoto(str):
    """The name of a photo that lies inside the caption file."""

    unpacked: str  # its file name once it is taken out


@dataclass
class Table:
    source: str
    format: str
    rows: list[Row] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    names_images: bool = True  # False if it is known to hold nothing but captions

    @cached_property
    def headings(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(row.cells for row in self.rows)))

    def sample(self, heading: str) -> list[str]:
        """A column's first values that are not blank."""
        cells = (row.cells[heading] for row in self.rows if heading in row.cells)
        texts = (cell_text(value).strip() for cell in cells for value in values_in(cell))
        return list(islice(filter(None, texts), SAMPLE))


def values_in(cell: Any) -> Iterator[Any]:
    for value in cell if isinstance(cell, list) else [cell]:
        # A list within a list is one caption's words.
        yield " ".join(map(cell_text, value)) if isinstance(value, list) else value


def cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():  # spreadsheets keep ids as floats
        value = int(value)
    return "" if value is None or value != value else str(value)  # pandas writes NaN for none
