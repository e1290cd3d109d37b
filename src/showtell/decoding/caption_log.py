"""The output file of a bulk captioning run, which goes on where it stopped."""

import csv
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from showtell.errors import ShowtellError
from showtell.io.files import atomic
from showtell.io.locks import try_lock

FIELDS = ("image", "caption", "log_prob", "stamp")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
Line = dict[str, Any]


def as_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


class CaptionLog:
    """A line's `stamp` changes with its photo and with the model and options that captioned it."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (".csv", ".jsonl"):
            raise ShowtellError(f"--out {path}: name a .csv or .jsonl file.")
        self.path, self.is_csv = path, path.suffix.lower() == ".csv"
        self.done: set[str] = set()

    @contextmanager
    def open(self, stamps: Mapping[str, str]) -> Iterator["CaptionLog"]:
        """Keep the lines that still hold, or that are of other photos, and then append."""
        if not (lock := try_lock(self.path.with_name(f".{self.path.name}.lock"))):
            raise ShowtellError(f"another run is writing {self.path}. Wait for it.")
        try:
            with atomic(self.path) as draft, _text_file(draft, "w") as self.file:
                if self.is_csv:
                    self.file.write("\ufeff" + ",".join(FIELDS) + "\r\n")  # a BOM, for Excel
                for line in self._old_lines():
                    if stamps.get(line["image"], line["stamp"]) == line["stamp"]:
                        self.add(line)
            with _text_file(self.path, "a", buffering=1) as self.file:
                yield self
        finally:
            lock.release()

    def add(self, line: Line) -> None:
        if line["image"] in self.done:
            return
        self.done.add(line["image"])
        if self.is_csv:
            cells = line | {key: as_cell(line[key]) for key in ("image", "caption")}
            csv.DictWriter(self.file, FIELDS).writerow(cells)
        else:
            self.file.write(json.dumps(line, ensure_ascii=False) + "\n")

    def _old_lines(self) -> Iterator[Line]:
        if not self.path.exists() or not self.path.stat().st_size:
            return
        foreign = ShowtellError(
            f"{self.path} is not as `showtell caption` wrote it, with the fields "
            f"{', '.join(FIELDS)}. It is left as it is; choose another --out."
        )
        with _text_file(self.path, "r", encoding="utf-8-sig") as file:
            first = file.readline()
            if not (first.strip() == ",".join(FIELDS) if self.is_csv else _is_ours(first)):
                raise foreign
            file.seek(0)
            for line in _parsed(file, self.is_csv):
                if (
                    not isinstance(line, dict)
                    or line.keys() != set(FIELDS)
                    or None in line.values()
                ):
                    raise foreign
                if self.is_csv:
                    line |= {key: line[key].removeprefix("'") for key in ("image", "caption")}
                yield line


def _is_ours(first_line: str) -> bool:
    start = '{"image": "'
    cut_short = not first_line.endswith("}") and first_line.startswith(start[: len(first_line)])
    return first_line.endswith("\n") or cut_short


def _parsed(file: TextIO, is_csv: bool) -> Iterator[object]:
    """None for what cannot be parsed. A last line without its end is one that a kill cut short."""
    whole = (line for line in file if line.endswith("\n"))
    try:
        yield from csv.DictReader(whole) if is_csv else map(json.loads, filter(str.strip, whole))
    except (ValueError, csv.Error):
        yield None


def _text_file(path: Path, mode: str, encoding: str = "utf-8", buffering: int = -1) -> Any:
    return path.open(mode, buffering, encoding, errors="surrogateescape", newline="")
