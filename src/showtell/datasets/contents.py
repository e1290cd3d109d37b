"""What a column's cells look like."""

import re
from collections.abc import Iterable

from showtell.datasets.headings import SPLIT_NAMES
from showtell.datasets.image_cells import photos_in_cell
from showtell.datasets.names import SUFFIXES

# Flickr's token files number each caption after a #.
FILE = re.compile(rf".+\.(?:{SUFFIXES})(?:\.\d)?(?:#\w+)*|[^\s#]+#\d+", re.IGNORECASE)
URL = re.compile(r"https?://\S+")
JOINER = re.compile(r"\s\|+\s")
BARE_ID = re.compile(r"(?=\S*\d)\S+")
_ASKS = re.compile(r"(describe|provide|write|generate|give|what)\b|.*(\?$|<image>)", re.I | re.S)
BASE64 = re.compile(r"(data:image/\S+,)?(?=\D*\d)[A-Za-z\d+/=_-]{200,}")


def mostly(flags: Iterable[object]) -> bool:
    found = [*map(bool, flags)]
    return 2 * sum(found) > len(found)


def is_file_or_url(cell: str) -> bool:
    """A list of them counts too."""
    first = str(next(iter(photos_in_cell(cell)), ""))
    return bool(FILE.fullmatch(first) or URL.fullmatch(first))


def is_decimal(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d*\.\d*[1-9]\d*", cell))


def counts_up(cells: list[str]) -> bool:
    """Whether they look like the numbers of rows, or of an image's captions."""
    return all(cell.isdecimal() and len(cell) < 4 and int(cell) <= len(cells) for cell in cells)


def is_category(cells: list[str]) -> bool:
    """Whether they are a few words that come again and again."""
    kinds = set(cells)
    if any(is_file_or_url(kind) or BARE_ID.fullmatch(kind) for kind in kinds):
        return False
    return len(cells) > 2 and len(kinds) <= max(1, len(cells) // 20)


def is_text(cells: list[str]) -> bool:
    """Whether they are words, and not numbers, dates, codes, addresses or the names of splits."""
    return mostly(
        re.search(r"[^\W\d_]|[^\x00-\x7f]", cell)
        and not (BARE_ID.fullmatch(cell) and cell.isascii())
        and not (is_file_or_url(cell) or cell.lower() in SPLIT_NAMES)
        for cell in cells
    )


def is_prose(cells: list[str]) -> bool:
    return mostly(" " in cell or not cell.isascii() for cell in cells)


def is_prompt(cells: list[str]) -> bool:
    return mostly(map(_ASKS.match, cells)) or (len(cells) > 2 and len({*cells}) == 1)
