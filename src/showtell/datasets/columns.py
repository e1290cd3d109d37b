"""Which of a table's columns, or of a JSON object's keys, hold the image and its captions."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from showtell.datasets.names import SUFFIXES, is_photo
from showtell.errors import ShowtellError

# In order of preference, after `_plain`.
_PICTURE = "(image|img|photo|picture|pic)"
IMAGE_HEADINGS = (
    f"{_PICTURE}?file(name|path)?",
    f"{_PICTURE}(name|path|s)?",
    "path",
    f"({_PICTURE}|coco)id",
    "name",
    "id",
)
CAPTION_HEADINGS = (
    f"({_PICTURE}|predicted|generated|pred)?(caption|cap)s?(text)?",
    "predictions?|pred|hypothesis|candidate",
    "references?|refs?",
    "sentences?|raw",
    "(alt)?text",
    f"{_PICTURE}?descriptions?",
    "comments?",
)
# Flickr's token files number each caption after a #.
IMAGE_CELL = re.compile(rf".+\.(?:{SUFFIXES})(?:\.\d)?(?:#\w+)?|[^\s#]+#\d+", re.IGNORECASE)
BARE_ID = re.compile(r"(?=\S*\d)\S+")


class Columns(NamedTuple):
    image: int
    captions: list[int]
    id: int | None = None
    split: int | None = None
    passed_over: tuple[int, ...] = ()  # headed like captions, but less surely


def _plain(heading: str) -> str:
    return re.sub(r"[\W_\d]+", "", heading.casefold())


def _headed(headings: Sequence[str], pattern: str) -> list[int]:
    return [i for i, heading in enumerate(headings) if re.fullmatch(pattern, _plain(heading))]


def mostly(flags: Sequence[object]) -> bool:
    return 2 * sum(map(bool, flags)) > len(flags)


def by_heading(headings: Sequence[str], rows: Sequence[Sequence[str]] = ()) -> Columns | None:
    """Among several image columns, one that holds file names wins."""
    images = [i for pattern in IMAGE_HEADINGS for i in _headed(headings, pattern)]
    groups = [found for pattern in CAPTION_HEADINGS if (found := _headed(headings, pattern))]
    files = [i for i in range(len(headings)) if mostly([*map(is_photo, _column(rows, i))])]
    if not (groups and images):
        return None
    image = next((i for i in images if i in files), (files or images)[0])
    ids = [i for i in _headed(headings, IMAGE_HEADINGS[3]) if i != image]
    # Karpathy's imgid is only a row number.
    ids = [i for i in ids if headings[i] != "imgid"]
    return Columns(
        image,
        groups[0],
        ids[0] if ids else None,
        next(iter(_headed(headings, "split|set|subset")), None),
        tuple(i for group in groups[1:] for i in group),
    )


def by_content(headings: Sequence[str], rows: Sequence[Sequence[str]], place: str) -> Columns:
    """For headings in other words, or none: the column of file names, and the one of prose."""
    width = range(len(headings))
    images = [i for i in width if mostly([*map(IMAGE_CELL.fullmatch, _column(rows, i))])] or [0]
    others = [i for i in width if i not in images and not "".join(_column(rows, i)).isdigit()]
    others = [i for i in others if _column(rows, i)]
    prose = [i for i in others if mostly([" " in c or not c.isascii() for c in _column(rows, i)])]
    named = [i for pattern in CAPTION_HEADINGS for i in _headed(headings, pattern)]
    captions = named or prose or others
    numbered = len({_plain(headings[i]) for i in captions}) == 1 and headings[captions[0]]
    if len(images) > 1 or not (len(captions) == 1 or numbered):
        raise ShowtellError(
            f"{place}: cannot tell which columns hold the image and its captions"
            f"{f' among {list(headings)}' if any(headings) else ''}. Head them `image` and "
            "`caption` (or `caption 1`, `caption 2`, …)."
        )
    return Columns(images[0], captions, split=next(iter(_headed(headings, "split")), None))


def _column(rows: Sequence[Sequence[str]], index: int) -> list[str]:
    return [cell for row in rows if index < len(row) and (cell := row[index].strip())]
