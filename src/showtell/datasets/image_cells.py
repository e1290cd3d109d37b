"""The names of the photos in a row's cells. Several are one item."""

import re
from collections.abc import Iterable
from typing import Any

from showtell.datasets.items import BETWEEN
from showtell.datasets.names import is_photo
from showtell.datasets.printed import printed_list
from showtell.datasets.table import cell_text

_SEPARATOR = re.compile(r"[;,|\n]")
# What tables write where a study lacks one of its views.
_NONE = {"", "-", "nan", "none", "null", "na", "n/a", "#n/a"}


def photos_in_cell(cell: Any) -> list[Any]:
    """A list, also as it is printed; file names with a separator between them; or one name."""
    if type(cell) is not str:  # a packed photo's name must stay as it is
        return cell if isinstance(cell, list) else [cell]
    text = cell.strip()
    if BETWEEN in text:
        return text.split(BETWEEN)
    if text.startswith(("[", "(")) and isinstance(listed := printed_list(text), list):
        return listed
    if _SEPARATOR.search(text) and "://" not in text:
        inside = text[1:-1] if text.startswith("[") and text.endswith("]") else text
        parts = [part.strip() for part in _SEPARATOR.split(inside) if part.strip()]
        if parts and all(map(is_photo, parts)):
            return parts
    return [cell]


def photos_in_row(cells: Iterable[Any]) -> list[Any]:
    """Those of several columns, in their order."""
    photos = [photo for cell in cells for photo in photos_in_cell(cell)]
    if len(photos) == 1:
        return photos
    return [photo for photo in photos if not is_blank(photo)]


def is_blank(cell: Any) -> bool:
    return cell_text(cell).strip().casefold() in _NONE
