"""The output file of a bulk captioning run, which goes on where it stopped.

New rows are appended. The rows that they replace are taken out afterwards, in one atomic write.
"""

import csv
import io
import json
import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from showtell.errors import ShowtellError
from showtell.io.files import atomic, digest, file_digest
from showtell.io.locks import try_lock
from showtell.io.text import as_cell

FIELDS = ("image", "caption", "log_prob", "stamp")
_HEADER = "\ufeff" + ",".join(FIELDS) + "\r\n"  # a BOM, for Excel
_STAMP = re.compile(r"s[\da-f]{16}|s[\da-f]{8}(-[\da-f]{12}){3}")  # 0.1.0 wrote the first kind
Line = dict[str, Any]

log = logging.getLogger(__name__)


class Stamp(NamedTuple):
    """Digests of what a row was made from."""

    how: str  # the model and options, after a letter so that no spreadsheet sees a number
    content: str = ""
    place: str = ""
    status: str = ""  # while the photo's size and times stay, it is not read again


class CaptionLog:
    def __init__(self, path: Path, how: str) -> None:
        """`how` is a digest of the model and the options."""
        if path.suffix.lower() not in (".csv", ".jsonl"):
            raise ShowtellError(f"--out {path}: name a .csv or .jsonl file.")
        self.path, self.is_csv, self.how = path.resolve(), path.suffix.lower() == ".csv", how
        self._lines: list[Line] = []
        self._by_image: dict[str, list[Line]] = {}
        self._pending: dict[str, tuple[str, Stamp, list[Line]]] = {}  # name, stamp, and old rows
        self._replaced: set[int] = set()  # the id() of each row that is to go
        self._restamped = False
        self._whole: bytes | None = None  # what must be on disk before a row is appended

    @contextmanager
    def open(self) -> Iterator["CaptionLog"]:
        if not (lock := try_lock(self.path.with_name(f".{self.path.name}.lock"))):
            raise ShowtellError(f"another run is writing {self.path}. Wait for it.")
        try:
            self._read()
            yield self
        finally:
            try:
                if self._replaced or self._restamped:
                    kept = (line for line in self._lines if id(line) not in self._replaced)
                    self._replace(_encoded(_HEADER * self.is_csv + "".join(map(self._text, kept))))
            finally:
                lock.release()

    def has(self, photo: str) -> bool:
        """Whether a row holds for this photo as it is now."""
        try:
            status = os.stat(photo)
        except OSError:
            return False  # captioning it will say why
        place = digest(os.path.relpath(os.path.realpath(photo), self.path.parent))[:12]
        times = [status.st_size, status.st_mtime_ns]
        now = Stamp(f"s{self.how[:8]}", "", place, digest([*times, status.st_ctime_ns])[:12])
        names = [photo, os.path.abspath(photo)]
        rows = [
            (row, _stamp(row)) for n in dict.fromkeys(names) for row in self._by_image.get(n, ())
        ]
        if known := [stamp.content for _, stamp in rows if stamp[2:] == now[2:]]:
            now = now._replace(content=known[0])
        elif rows:
            now = _with_content(now, photo)
        # A row of this name may be of another folder's photo, and then stays.
        own = [(r, s) for r, s in rows if s.place in ("", place) or s.content == now.content]
        first_release = Stamp("s" + digest([self.how, times]))
        good = [row for row, stamp in own if stamp[:2] == now[:2] or stamp == first_release]
        old = [row for row, _ in own if not any(row is one for one in good)]
        for row in good:
            self._restamped |= row["stamp"] != "-".join(now)
            row["stamp"] = "-".join(now)
        if good:
            self._replaced.update(map(id, old))
        else:
            taken = len(self._by_image.get(photo, ())) > sum(row["image"] == photo for row in old)
            self._pending[photo] = names[taken], now, old
        return bool(good)

    def add(self, line: Line) -> None:
        if (photo := line["image"]) not in self._pending and self.has(photo):
            return
        name, stamp, old = self._pending.pop(photo)
        stamp = stamp if stamp.content else _with_content(stamp, photo)
        line = line | {"image": name, "stamp": "-".join(stamp)}
        if self._whole is not None:
            self._replace(self._whole)
            self._whole = None
        with self.path.open("ab") as file:
            file.write(_encoded(self._text(line)))
        self._lines.append(line)
        self._replaced.update(map(id, old))

    def _replace(self, content: bytes) -> None:
        with atomic(self.path) as draft:
            draft.write_bytes(content)
            with suppress(OSError):
                shutil.copymode(self.path, draft)

    def _text(self, line: Line) -> str:
        if not self.is_csv:
            return json.dumps(line, ensure_ascii=False) + "\n"
        cells = line | {key: as_cell(line[key]) for key in ("image", "caption")}
        csv.DictWriter(text := io.StringIO(), FIELDS, extrasaction="ignore").writerow(cells)
        return text.getvalue()

    def _read(self) -> None:
        data = self.path.read_bytes() if self.path.exists() else b""
        # File names that are not UTF-8 are written as they are.
        text = data.decode("utf-8-sig", "surrogateescape")
        if not text:
            self._whole = _encoded(_HEADER * self.is_csv)
            return
        if (
            self.is_csv
            and not data.startswith(_encoded(_HEADER[0]))
            and re.search("[\udc80-\udcff]", text)
        ):
            raise self._refusal("it has been saved in another encoding than UTF-8")
        texts = io.StringIO(text, newline="").readlines()
        if self.is_csv and texts[0].strip().replace('"', "") != ",".join(FIELDS):
            raise self._refusal(f"its first line is not {','.join(FIELDS)}")
        for number, line in _parsed(texts, self.is_csv):
            if _is_ours(line):
                if self.is_csv:
                    line |= {key: line[key].removeprefix("'") for key in ("image", "caption")}
                self._lines.append(line)
                self._by_image.setdefault(line["image"], []).append(line)
            elif number == len(texts) and _is_cut_short(texts[-1], line, self.is_csv):
                log.info("%s, line %d is unfinished, and is written anew", self.path, number)
                self._whole = data[: -len(_encoded(texts[-1]))]
                return
            else:
                raise self._refusal(f"line {number} does not have the fields {', '.join(FIELDS)}")
        if not text.endswith(("\n", "\r")):
            self._whole = data + (b"\r\n" if self.is_csv else b"\n")

    def _refusal(self, cause: str) -> ShowtellError:
        return ShowtellError(
            f"{self.path} is not as `showtell caption` wrote it: {cause}. It is left as it is; "
            "choose another --out."
        )


def _stamp(line: Line) -> Stamp:
    return Stamp(*line["stamp"].split("-"))


def _with_content(stamp: Stamp, photo: str) -> Stamp:
    with suppress(OSError):  # captioning it will say why
        return stamp._replace(content=file_digest(Path(photo))[:12])
    return stamp._replace(content="0" * 12)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _parsed(texts: list[str], is_csv: bool) -> Iterator[tuple[int, Any]]:
    """Each row with its line's number. None for one that cannot be parsed."""
    if is_csv:
        reader = csv.reader(texts)
        try:
            for cells in reader:
                if any(cells) and reader.line_num > 1:
                    yield reader.line_num, dict(zip([*FIELDS, None], cells, strict=False))
        except csv.Error:
            yield reader.line_num, None
        return
    for number, text in enumerate(texts, 1):
        try:
            yield from [(number, json.loads(text))] if text.strip() else []
        except (ValueError, RecursionError):
            yield number, None


def _is_ours(line: Any) -> bool:
    whole = isinstance(line, dict) and line.keys() - {"alternatives"} == set(FIELDS)
    return whole and isinstance(line["image"], str) and bool(_STAMP.fullmatch(str(line["stamp"])))


def _is_cut_short(text: str, line: Any, is_csv: bool) -> bool:
    """As a full disk or a power cut leaves the last line."""
    start = '{"image": "'
    begun = (
        None not in (line or [None]) if is_csv else not line and text.startswith(start[: len(text)])
    )
    return begun and not text.endswith(("\n", "\r"))
