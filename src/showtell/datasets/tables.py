"""Captions from rows of cells: CSV, TSV, Flickr's token files and workbooks."""

import json
import re

from showtell.datasets.columns import BARE_ID, IMAGE_CELL, Columns, by_content, by_heading, mostly
from showtell.datasets.names import SUFFIXES
from showtell.datasets.records import Records
from showtell.datasets.rows import SAMPLE, Row
from showtell.errors import ShowtellError

_NAME_THEN_SPACE = re.compile(
    rf"(.+?\.(?:{SUFFIXES})(?:\.\d)?(?:#\w+)?|\S+#\d+) +(.+)", re.I | re.S
)


def layout(rows: list[Row], source: str, delimiter: str = "") -> tuple[Columns, list[str], int]:
    """The columns, their headings (blank if there are none), and the first row of data."""
    sample = [_unglue(row.cells) for row in rows[:SAMPLE]]
    first = next((i for i, cells in enumerate(sample) if _names_a_file(cells)), None)
    for i, cells in enumerate(sample[:first]):
        if columns := by_heading(cells, sample[i + 1 :]):
            return columns, cells, i + 1
    if first is None:
        starts = (i for i, c in enumerate(sample) if len(c) > 1 and BARE_ID.fullmatch(c[0].strip()))
        first = next(starts, None)
    if first is None:
        raise ShowtellError(
            f"{source}: found no column of images beside one of captions. "
            "Head them `image` and `caption`."
        )
    data, place = sample[first:], f"{source}, line {rows[first].line}"
    if first and len(sample[first - 1]) > 1:
        return by_content(sample[first - 1], data, place), sample[first - 1], first
    width = max(map(len, data))
    if mostly([row[1].strip().isdigit() for row in data if row[1:]]):
        width = min(width, 3)  # the name, the caption's number, and the caption
    elif delimiter in (",", ";") and all(_goes_on(row[2:]) for row in data):
        width = 2
    return by_content([""] * width, data, place), [""] * width, first


def _goes_on(cells: list[str]) -> bool:
    """In `a.jpg,a dog, running` the second comma is the caption's own, as a space follows it."""
    return all(cell.startswith(" ") for cell in cells)


def _names_a_file(cells: list[str]) -> bool:
    return len(cells) > 1 and any(IMAGE_CELL.fullmatch(cell.strip()) for cell in cells)


def _unglue(cells: list[str]) -> list[str]:
    """Part a name from its caption where the delimiter between them has become a space."""
    if IMAGE_CELL.fullmatch(cells[0].strip()):
        return cells
    glued = _NAME_THEN_SPACE.fullmatch(cells[0].strip())
    return [*glued.groups(), *cells[1:]] if glued else cells


def _is_comment(cells: list[str]) -> bool:
    if not any(re.search(r"[^\s`=*_-]", cell) for cell in cells):  # a rule or a fence
        return True
    return cells[0].startswith("# ") and not (by_heading(cells) or _names_a_file(cells))


def read_table(rows: list[Row], source: str, into: Records, delimiter: str = "") -> None:
    rows = [row for row in rows if not _is_comment(row.cells)]
    columns, headings, start = layout(rows, source, delimiter)
    if columns.passed_over:
        used, unused = (
            [headings[i] for i in group] for group in (columns.captions, columns.passed_over)
        )
        into.warnings.append(f"{source}: captions are read from {used}, not from {unused}")
    body = [row for row in rows[start:] if row.cells != headings]  # pasted files repeat theirs
    for line, cells in _whole_rows(body, columns, len(headings), delimiter, source, into):
        place = f"{source}, line {line}"
        name = re.sub(r"#\w+$", "", cells[columns.image].strip())
        id, split = (None if i is None else cells[i].strip() for i in (columns.id, columns.split))
        image = into.image(name, place, int(id) if id and id.isdecimal() else id, split)
        given = [cells[i] for i in columns.captions if cells[i].strip()]
        for caption in [caption for cell in given for caption in _unlist(cell)] or [""]:
            into.caption(image, caption, place)


def _whole_rows(
    rows: list[Row], columns: Columns, width: int, delimiter: str, source: str, into: Records
) -> list[Row]:
    """Mend what has only one reading, so that every row has `width` cells; note the rest."""
    open_ended = bool(delimiter) and columns.captions == [width - 1]
    names = [_unglue(r.cells)[columns.image :][:1] for r in rows[:SAMPLE]]
    by_file = mostly([name and IMAGE_CELL.fullmatch(name[0].strip()) for name in names])
    whole: list[Row] = []
    last_line = 0
    for line, cells in rows:
        place, follows, last_line = f"{source}, line {line}", line == last_line + 1, line
        if columns.image == 0:
            cells = _unglue(cells)
        name = cells[columns.image].strip() if columns.image < len(cells) else ""
        is_name = IMAGE_CELL.fullmatch(name) or BARE_ID.fullmatch(name)
        if not (is_name or (name and len(cells) > 1 and not by_file)):
            if open_ended and whole and follows and _goes_on(cells[1:]):
                whole[-1].cells[-1] += " " + delimiter.join(cells)
                into.warnings.append(f"{place}: read as the rest of the caption above")
            else:
                into.problems.append(f"{place}: names no image; give it one, or delete the line")
            continue
        if open_ended and len(cells) == width - 1 > 1:  # Flickr30k lost one pipe after an index
            cells = [*cells[:-1], *re.split(r"(?<=^\d)\s+", cells[-1].strip(), maxsplit=1)]
        if len(cells) > width and not open_ended:
            into.problems.append(
                f"{place}: {len(cells)} cells under {width} headings; put the caption in "
                "quotes, or head every column"
            )
            continue
        if not _goes_on(cells[width:]):
            into.warnings.append(f"{place}: its last cells are read as one caption")
        rest = delimiter.join(cells[width - 1 :])
        whole.append(Row(line, [*(cells + [""] * width)[: width - 1], rest]))
    return whole


def _unlist(cell: str) -> list[object]:
    """Data sets exported from Hugging Face keep an image's captions as JSON in one cell."""
    try:
        return json.loads(cell) if cell.startswith('["') else [cell]
    except (ValueError, RecursionError):
        return [cell]
