"""Excel workbooks."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

from showtell.datasets.columns import Request
from showtell.datasets.sheets import Line, as_lines, tabulate
from showtell.datasets.table import Table, cell_text
from showtell.errors import ShowtellError
from showtell.io.files import MAX_TEXT_BYTES


def read_workbook(path: Path, request: Request) -> Table:
    """Reads the visible sheet that holds captions. There must be exactly one."""
    tables = {}
    causes = []
    for title, lines in _sheets(path).items():
        try:
            tables[title] = tabulate(lines, Table(f"{path}, sheet '{title}'", "xlsx"), request)
        except ShowtellError as error:
            if lines:
                causes.append(str(error))
    if not tables:
        raise ShowtellError("\n  ".join(causes) or f"{path}: its visible sheets are empty.")
    if len(tables) > 1:
        raise ShowtellError(
            f"{path}: the sheets {list(tables)} all look like captions. Keep one, or hide the rest."
        )
    return tables.popitem()[1]


def _sheets(path: Path) -> dict[str, list[Line]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as zipped:
            if sum(member.file_size for member in zipped.infolist()) > MAX_TEXT_BYTES:
                raise ShowtellError(
                    f"{path}: unpacked, it is past the limit of {MAX_TEXT_BYTES >> 20} MB."
                )
            parts = [name for name in zipped.namelist() if name.startswith("xl/worksheets/")]
            merged = any(b"mergeCell " in zipped.read(name) for name in parts)
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles
            # The quick, read-only way knows nothing of merged cells.
            book = openpyxl.load_workbook(file, read_only=not merged, data_only=True)
            return {
                s.title: _lines(s, merged) for s in book.worksheets if s.sheet_state == "visible"
            }
    except (zipfile.BadZipFile, KeyError, SyntaxError, OSError) as error:
        raise ShowtellError(
            f"{path}: not a readable workbook ({error}). Save it as xlsx or CSV."
        ) from None


def _lines(sheet: Any, merged: bool) -> list[Line]:
    if not merged:
        sheet.reset_dimensions()  # some writers state them wrongly
    rows = [[*map(cell_text, values)] for values in sheet.iter_rows(values_only=True)]
    for area in sheet.merged_cells.ranges if merged else ():
        for row in rows[area.min_row : area.max_row]:  # a merged cell belongs to each of its rows
            row[area.min_col - 1] = rows[area.min_row - 1][area.min_col - 1]
    return [line for number, cells in enumerate(rows, 1) for line in as_lines(number, cells)]
