"""Delimited text and workbooks as rows of cells, with the line that each began on."""

import csv
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from showtell.datasets.columns import BARE_ID, IMAGE_CELL, by_heading
from showtell.datasets.names import SUFFIXES
from showtell.datasets.records import cell_text
from showtell.errors import ShowtellError
from showtell.io.files import MAX_TEXT_BYTES

DELIMITERS = "\t|;,"
SAMPLE = 100  # rows that the layout is told from
_NAME = rf"\.(?:{SUFFIXES})(?:\.\d)?(?:#\w+)?"
_BESIDE_A_NAME = re.compile(
    rf'(?:{_NAME}|^"?[\w-]*\d[\w#-]*)"? *([{DELIMITERS}])'
    rf'|([{DELIMITERS}])[^{DELIMITERS}]+{_NAME}"?$',
    re.IGNORECASE,
)


class Row(NamedTuple):
    line: int
    cells: list[str]  # never ends in an empty one


def _row(line: int, cells: list[str]) -> Iterator[Row]:
    while cells and not cells[-1].strip():
        cells.pop()
    if cells:
        yield Row(line, cells)


def text_rows(text: str) -> tuple[list[Row], str]:
    """The rows that are not blank, and the delimiter."""
    lines = re.split(r"\r\n|\r|\n", text)
    delimiter = _delimiter([line[:2000] for line in islice(filter(None, lines), SAMPLE)])
    rows: list[Row] = []
    at = 0
    while at < len(lines):
        cells, used = _split(lines, at, delimiter)
        rows.extend(_row(at + 1, cells))
        at += used
    return rows, delimiter


def _delimiter(lines: list[str]) -> str:
    """The one that makes a header, else the one that most often stands beside the image's name."""
    for line in lines:
        for delimiter in DELIMITERS:
            if by_heading(line.split(delimiter)):
                return delimiter
    seen = [found[1] or found[2] for line in lines if (found := _BESIDE_A_NAME.search(line))]
    if seen:
        return max(DELIMITERS, key=seen.count)
    if any(IMAGE_CELL.fullmatch(line.split(" ")[0]) for line in lines):
        return "\t"  # a token file whose tabs have all become spaces
    return max(DELIMITERS, key=lambda delimiter: sum(delimiter in line for line in lines))


def _split(lines: list[str], at: int, delimiter: str) -> tuple[list[str], int]:
    """One row's cells, and how many lines they span.

    Token files and hand-typed tables do not escape quotes, so a quote that does not close, or
    that closes only in another image's row, is part of the caption.
    """
    if '"' in lines[at]:
        following = (lines[i] + "\n" for i in range(at, min(at + SAMPLE, len(lines))))
        # In `a.jpg, "a dog"` the space is padding; in `a.jpg,a sign, "stop"` it is the caption's.
        padded = lines[at].partition(delimiter)[2].startswith(" ")
        reader = csv.reader(following, delimiter=delimiter, strict=True, skipinitialspace=padded)
        try:
            cells = next(reader)
        except csv.Error:
            pass
        else:
            inner = (line.partition(delimiter) for line in lines[at + 1 : at + reader.line_num])
            starts = [start.strip('"') for start, delimited, _ in inner if delimited]
            if not any(IMAGE_CELL.fullmatch(start) or BARE_ID.fullmatch(start) for start in starts):
                return cells, reader.line_num
    return lines[at].split(delimiter), 1


def workbook_rows(path: Path) -> dict[str, list[Row]]:
    """The rows of each visible sheet."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as zipped:
            size = sum(member.file_size for member in zipped.infolist())
        if size > MAX_TEXT_BYTES:
            raise ShowtellError(
                f"{path}: unpacked, it is past the limit of {MAX_TEXT_BYTES >> 20} MB."
            )
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles
            sheets = {}
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some writers state them wrongly
                    values = enumerate(sheet.iter_rows(values_only=True), 1)
                    sheets[sheet.title] = [
                        r for n, v in values for r in _row(n, [*map(cell_text, v)])
                    ]
            return sheets
    except (zipfile.BadZipFile, KeyError, SyntaxError, OSError) as error:
        raise ShowtellError(
            f"{path}: not a readable workbook ({error}). Save it as xlsx or CSV."
        ) from None
