"""The rows of a `caption --out` file, as CSV or JSON Lines, and the stamp that each ends in."""

import csv
import io
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from showtell.errors import ShowtellError
from showtell.io.files import digest
from showtell.io.text import as_cell

FIELDS = ("image", "caption", "log_prob", "confidence", "unfamiliar", "stamp")
OLD_FIELDS = ("image", "caption", "log_prob", "stamp")  # up to version 0.2.0
FIGURES = {"log_prob", "confidence", "unfamiliar"}
BOM = "\ufeff"  # by which Excel knows UTF-8
CSV_HEADER = ",".join(FIELDS)
JSON_START = '{"image": "'

Fields = dict[str, Any]


class Stamp(NamedTuple):
    """Digests of what a row was made from. An empty one is not known."""

    how: str = ""  # of the model and the options
    name: str = ""  # of the row's image name as it was written
    wording: str = ""  # of the row as it was written, which shows whether a person changed it
    content: str = ""  # of the photo
    place: str = ""  # of the photo's path, as seen from the file
    status: str = ""  # of the photo's size and times; while they stay, it is not read again

    def __str__(self) -> str:
        # A letter comes first, so that no spreadsheet sees a number.
        return "s" + "-".join(part for part in self if part)

    @classmethod
    def parse(cls, text: object) -> "Stamp | None":
        """Earlier releases wrote no `name` or `wording`, and the first of them only one digest."""
        of_row = r"(?:-([\da-f]{6})-([\da-f]{8}))?"
        of_photo = r"-([\da-f]{12})-([\da-f]{12})-([\da-f]{12})"
        if found := re.fullmatch(r"s([\da-f]{8})" + of_row + of_photo, str(text)):
            return cls(*found.groups(default=""))
        if found := re.fullmatch(r"s([\da-f]{16})", str(text)):
            return cls(how=found[1])
        return None


def name_of(fields: Fields) -> str:
    return digest(fields["image"])[:6]


def wording_of(fields: Fields) -> str:
    """Without the figures, which a spreadsheet rounds or respells when it saves the file."""
    return digest({key: fields[key] for key in fields.keys() - FIGURES - {"stamp"}})[:8]


@dataclass(eq=False)
class Row:
    text: str  # as it stands in the file, without its line end
    fields: Fields
    stamp: Stamp | None  # a row that a person added has none

    @property
    def image(self) -> str:
        return self.fields["image"]

    @property
    def is_as_written(self) -> bool:
        """Whether it is certain that no person has added or changed it."""
        return self.stamp is not None and self.stamp.wording == wording_of(self.fields)

    @property
    def is_renamed(self) -> bool:
        """As when a person adds a row by copying one. Its stamp then describes another photo."""
        return self.stamp is not None and self.stamp.name not in ("", name_of(self.fields))


class Contents(NamedTuple):
    rows: list[Row]
    cut_off: str  # the start of a last row that a kill or a full disk broke off
    ends_in_line_end: bool
    has_old_columns: bool = False  # the text of its rows has today's all the same


class RowFile:
    """Reads and writes rows. It keeps their text as it is, so a person's spelling stays."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (".csv", ".jsonl"):
            raise ShowtellError(f"--out {path}: name a .csv or .jsonl file.")
        self.path = path.resolve()
        self.is_csv = path.suffix.lower() == ".csv"
        self.line_end = "\r\n" if self.is_csv else "\n"

    def row_text(self, fields: Fields) -> str:
        if not self.is_csv:
            return json.dumps(fields, ensure_ascii=False)
        cells = fields | {"image": as_cell(fields["image"]), "caption": as_cell(fields["caption"])}
        return _csv_text(cells)

    def lines(self, texts: list[str]) -> bytes:
        # File names that are not UTF-8 are written as they are.
        return "".join(text + self.line_end for text in texts).encode(errors="surrogateescape")

    def whole_file(self, texts: list[str]) -> bytes:
        return self.lines([BOM + CSV_HEADER, *texts] if self.is_csv else texts)

    def read(self) -> Contents:
        """Refuses a file that is not ours, or that rows cannot safely be added to."""
        data = self.path.read_bytes() if self.path.exists() else b""
        text = data.decode("utf-8-sig", "surrogateescape")
        if not text:
            return Contents([], "", ends_in_line_end=False)
        columns = self._columns(data, text) if self.is_csv else FIELDS
        ends_in_line_end = text.endswith(("\n", "\r"))
        lines = io.StringIO(text, newline="").readlines()
        rows = []
        cut_off = ""
        found = _csv_rows(lines, columns) if self.is_csv else _json_rows(lines)
        for number, row_text, fields in found:
            is_open = number == len(lines) and not ends_in_line_end
            if is_open and self._is_cut_off(row_text, fields):
                cut_off = row_text
            elif fields and _has_image_and_caption(fields):
                rows.append(Row(row_text, fields, Stamp.parse(fields.get("stamp"))))
            else:
                raise self._refusal(f"line {number} does not have the fields {', '.join(columns)}")
        if rows and not self.is_csv and not any(row.stamp for row in rows):
            raise self._refusal("none of its lines has a stamp")
        return Contents(rows, cut_off, ends_in_line_end, has_old_columns=columns != FIELDS)

    def _columns(self, data: bytes, text: str) -> tuple[str, ...]:
        has_other_bytes = re.search("[\udc80-\udcff]", text)
        if has_other_bytes and not data.startswith(BOM.encode()):
            raise self._refusal("it has been saved in another encoding than UTF-8")
        columns = tuple(text.splitlines()[0].strip().replace('"', "").split(","))
        if columns not in (FIELDS, OLD_FIELDS):
            raise self._refusal(f"its first line is not {CSV_HEADER}")
        return columns

    def _is_cut_off(self, text: str, fields: Any) -> bool:
        """Whether a last row without a line end is the start of one of ours.

        A CSV row that ends in its caption could also be a person's, so it does not count.
        """
        if not self.is_csv:
            starts_like_ours = text.startswith(JSON_START) or JSON_START.startswith(text)
            return fields is None and starts_like_ours and not text.endswith('"}')
        if fields is None:
            return text.count('"') % 2 == 1  # it ends inside quotes
        if "caption" not in fields:
            return True
        return bool(fields.get("log_prob")) and not Stamp.parse(fields.get("stamp"))

    def _refusal(self, cause: str) -> ShowtellError:
        return ShowtellError(
            f"{self.path} is not as `showtell caption` wrote it: {cause}. It is left as it is; "
            "mend that, or choose another --out."
        )


def _has_image_and_caption(fields: Any) -> bool:
    if not isinstance(fields, dict):
        return False
    return all(isinstance(fields.get(key), str) for key in ("image", "caption"))


def _csv_text(cells: Fields) -> str:
    text = io.StringIO()
    csv.DictWriter(text, FIELDS).writerow(cells)
    return text.getvalue().removesuffix("\r\n")


def _csv_rows(lines: list[str], columns: tuple[str, ...]) -> list[tuple[int, str, Fields | None]]:
    """Below the header, each row's last line number, its text, and its fields if it has any."""
    rows: list[tuple[int, str, Fields | None]] = []
    reader = csv.reader(lines[1:], strict=True)
    start = 1
    while start < len(lines):
        try:
            cells = next(reader)
        except csv.Error:
            cells = None
        end = 1 + reader.line_num  # a quoted cell may span lines
        text = "".join(lines[start:end]).rstrip("\r\n")
        if cells is None:
            # An open quote swallows the rows below it, so the fault is told at its first line.
            rows.append((start + 1, text, None))
        elif len(cells) > len(columns):
            rows.append((end, text, None))
        elif "".join(cells).strip():
            if columns == OLD_FIELDS and len(cells) == len(columns):  # its stamp must move right
                text = _csv_text(dict(zip(columns, cells, strict=True)))
            cells[:2] = [cell.removeprefix("'") for cell in cells[:2]]  # see `as_cell`
            rows.append((end, text, dict(zip(columns, cells, strict=False))))
        start = end
    return rows


def _json_rows(lines: list[str]) -> list[tuple[int, str, Any]]:
    """The same for JSON Lines."""
    rows = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
        except (ValueError, RecursionError):
            fields = None
        rows.append((number, line.rstrip("\r\n"), fields))
    return rows
