"""From lines of cells to a table: finding the header, and mending rows that have one reading."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from showtell.datasets.columns import Request, choose
from showtell.datasets.contents import BARE_ID, FILE, URL, is_file_or_url, mostly
from showtell.datasets.headings import heads_captions, is_header
from showtell.datasets.image_cells import is_blank
from showtell.datasets.names import SUFFIXES
from showtell.datasets.table import SAMPLE, Row, Table
from showtell.errors import ShowtellError

_NAME_THEN_SPACE = re.compile(
    rf"(.+?\.(?:{SUFFIXES})(?:\.\d)?(?:#\w+)*|\S+#\d+) +(.+)", re.I | re.S
)


class Line(NamedTuple):
    number: int
    cells: list[str]  # never ends in an empty one


def as_lines(number: int, cells: list[str]) -> Iterator[Line]:
    """Yields the line without its empty last cells, or nothing if it is blank."""
    while cells and not cells[-1].strip():
        cells.pop()
    if cells:
        yield Line(number, cells)


def tabulate(lines: list[Line], table: Table, request: Request, delimiter: str = "") -> Table:
    lines = [line for line in lines if not _is_comment(line.cells)]
    header, start = _header([_unglue(line.cells) for line in lines[:SAMPLE]], request, delimiter)
    if not header:
        raise ShowtellError(
            f"{table.source}: found no column of images beside one of captions. Head them "
            "`image` and `caption`. If another file names the images line by line, join the two, "
            "as with `paste names.txt captions.txt > captions.tsv`."
        )
    body = [line for line in lines[start:] if line.cells != header]  # pasted files repeat theirs
    if not body:
        raise ShowtellError(f"{table.source}: there is nothing below its headings.")
    headings: list[str] = []
    for number, heading in enumerate(map(str.strip, header), 1):
        headings.append(f"{heading} {number}".strip() if heading in ("", *headings) else heading)

    def row(number: int, cells: list[str]) -> Row:
        padded = cells if len(cells) >= len(headings) else cells + [""] * len(headings)
        return Row(f"{table.source}, line {number}", dict(zip(headings, padded, strict=False)))

    # How a row is mended depends on where its name and its caption stand.
    draft = [row(number, _unglue(cells)) for number, cells in body[:SAMPLE]]
    choice = choose(Table(table.source, "", draft), request)
    open_ended = choice.captions == headings[-1:] and not choice.other_texts
    open_ended |= request.labels and choice.captions != headings[-1:]
    if not choice.images:
        too_long = (line for line in body if len(line.cells) > len(headings))
        table.problems += [_too_many_cells(table, line, len(headings)) for line in too_long]
        table.rows = [row(*line) for line in body]
        return table
    images = [headings.index(heading) for heading in choice.images]
    mended = _mend(body, len(headings), images, delimiter if open_ended else "", table)
    table.rows = [row(*line) for line in mended]
    return table


def _header(sample: list[list[str]], request: Request, delimiter: str) -> tuple[list[str], int]:
    """The headings, blank if there are none, and the first line of data."""
    first = next((i for i, cells in enumerate(sample) if _names_a_file(cells)), None)
    for i, cells in enumerate(sample[:first]):
        if len(cells) > 1 and (is_header(cells) or request.names_one_of(cells)):
            return cells, i + 1
    wide = [i for i, cells in enumerate(sample) if len(cells) > 1]
    if first is None:
        by_id = (i for end in (0, -1) for i in wide if BARE_ID.fullmatch(sample[i][end].strip()))
        first = next(by_id, wide[0] if wide and request.columns.image else None)
    if first is None:
        is_headed = request.by_line and sample and heads_captions(sample[0])
        return (sample[0], 1) if is_headed else ([], 0)
    if first - 1 in wide:
        return sample[first - 1], first
    data = sample[first:]
    width = max(map(len, data))
    if mostly(cells[1].strip().isdigit() for cells in data if cells[1:]):
        width = min(width, 3)  # the name, the caption's number, and the caption
    elif delimiter in (",", ";") and all(_goes_on(cells[2:]) for cells in data):
        width = 2
    return [""] * width, first


def _goes_on(cells: list[str]) -> bool:
    """In `a.jpg,a dog, running` the second comma is the caption's own, as a space follows it."""
    return all(cell.startswith(" ") for cell in cells)


def _is_name(cell: str) -> bool:
    return is_file_or_url(cell.strip()) or bool(BARE_ID.fullmatch(cell.strip()))


def _names_a_file(cells: list[str]) -> bool:
    return len(cells) > 1 and any(is_file_or_url(cell.strip()) for cell in cells)


def _unglue(cells: list[str]) -> list[str]:
    """Part a name from its caption where the delimiter between them has become a space."""
    if FILE.fullmatch(cells[0].strip()):
        return cells
    glued = _NAME_THEN_SPACE.fullmatch(cells[0].strip())
    return [*glued.groups(), *cells[1:]] if glued else cells


def _is_comment(cells: list[str]) -> bool:
    if cells[0][:1].isalnum():
        return False
    if not any(re.search(r"[^\s`=*_-]", cell) for cell in cells):  # a rule or a fence
        return True
    return cells[0].startswith("# ") and not (is_header(cells) or any(map(_is_name, cells)))


def _too_many_cells(table: Table, line: Line, width: int) -> str:
    return (
        f"{table.source}, line {line.number}: {len(line.cells)} cells under {width} headings; "
        "put the caption in quotes, or head every column"
    )


def _naming_cell(cells: list[str], images: list[int]) -> int:
    """The place of a row's first image. An item may lack some of the views."""
    filled = (at for at in images if at < len(cells) and not is_blank(cells[at]))
    return next(filled, images[0])


def _mend(
    lines: list[Line], width: int, images: list[int], joiner: str, table: Table
) -> list[Line]:
    """Lines of `width` cells. With a `joiner`, the last is a caption, which may run on."""
    names = [_unglue(line.cells)[images[0] :][:1] for line in lines[:SAMPLE]]
    by_file = mostly(name and is_file_or_url(name[0].strip()) for name in names)
    whole: list[Line] = []
    number_above = 0
    known = None  # the name in the line above, if it needed no mending
    for line in lines:
        number, cells = line
        follows = number == number_above + 1
        number_above = number
        image = images[0] if len(images) == 1 else _naming_cell(cells, images)
        if len(cells) == width and cells[image] == known:  # most lines, which need nothing
            whole.append(line)
            continue
        place = f"{table.source}, line {number}"
        cells = _unglue(cells) if image == 0 else cells
        name = cells[image].strip() if image < len(cells) else ""
        if cells[0].startswith("# ") and not _is_name(name):
            continue
        if not (_is_name(name) or (name and len(cells) > 1 and not by_file)):
            if joiner and whole and follows and _goes_on(cells[1:]):
                whole[-1].cells[-1] += " " + joiner.join(cells)
                table.warnings.append(f"{place}: read as the rest of the caption above")
            else:
                table.problems.append(f"{place}: names no image; give it one, or take it out")
            continue
        if joiner and len(cells) == width - 1 > 1:  # Flickr30k lost one pipe after an index
            cells = [*cells[:-1], *re.split(r"(?<=^\d)\s+", cells[-1].strip(), maxsplit=1)]
        if len(cells) > width and not joiner:
            table.problems.append(_too_many_cells(table, Line(number, cells), width))
            continue
        if not _goes_on(cells[width:]):
            table.warnings.append(f"{place}: its last cells are read as one caption")
        cells = [*(cells + [""] * width)[: width - 1], joiner.join(cells[width - 1 :])]
        page = URL.fullmatch(name) and not FILE.fullmatch(name)  # its # may say which photo
        cells[image] = name if page else re.sub(r"(#\w+)+$", "", name)
        whole.append(Line(number, cells))
        known = name if cells[image] == name and FILE.fullmatch(name) else None
    return whole
