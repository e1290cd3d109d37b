"""A user's file as text."""

import codecs
import gzip
import logging
import re
import zlib
from collections.abc import Callable
from pathlib import Path

from showtell.errors import ShowtellError
from showtell.io.files import MAX_TEXT_BYTES, check_size

log = logging.getLogger(__name__)

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def natural_order(label: str) -> tuple[list[str | float], str]:
    """A key to sort by, under which `week 10` follows `week 9`."""
    parts = re.split(r"((?:^-)?\d+(?:\.\d+)?)", label)  # text and numbers take turns
    return [float(part) if place % 2 else part for place, part in enumerate(parts)], label


def read_text(
    path: Path,
    encoding: str | None = None,
    warn: Callable[[str], object] = lambda text: log.warning("warning: %s", text),
    limit: int = MAX_TEXT_BYTES,
) -> str:
    """Unicode if it is that, else `encoding`, else Windows-1252 with a warning."""
    from bs4 import UnicodeDammit

    data = _read_bytes(path, limit)
    given = codecs.lookup(encoding).name if encoding else None
    if not data:
        return ""
    # UTF-16 and ISO 2022 can pass for UTF-8; other encodings all but never do.
    first = [given] if given and given.startswith(("utf", "iso2022")) else []
    found = UnicodeDammit(data, user_encodings=[*first, "utf-8", given or "windows-1252"])
    text = found.unicode_markup or ""
    used = codecs.lookup(found.original_encoding or "utf-8").name
    remedy = "Save it as UTF-8, or name its own with --encoding or a data set's `encoding:`"
    known = used.startswith("utf") or used == (given or "cp1252")
    if found.contains_replacement_characters or not known or text[:400].count("\0") > 20:
        place = f"{path}{_first_bad_line(data, given or 'utf-8')}"
        raise ShowtellError(
            f"{place}: this is not text in {encoding or 'a known encoding'}. {remedy}."
        )
    if not (given or used.startswith("utf")) and (letter := re.search(r"[^\0-\x7f]", text)):
        before = text[: letter.start()].split("\n")
        after = text[letter.start() :][:60]
        line = before[-1][-60:] + after.splitlines()[0]
        warn(
            f"{path}, line {len(before)}: not UTF-8, so the encoding is taken to be windows-1252, "
            f"which gives {line!r}. If that is wrong: {remedy}"
        )
    return text


def _first_bad_line(data: bytes, encoding: str) -> str:
    """As `, line 4`, for a message."""
    try:
        data.decode(encoding)
    except UnicodeDecodeError as error:
        number = data.count(b"\n", 0, error.start) + 1
        return f", line {number}"
    return ""


def _read_bytes(path: Path, limit: int) -> bytes:
    check_size(path, limit)
    if not (data := path.read_bytes()).startswith(b"\x1f\x8b"):
        return data
    try:
        with gzip.open(path) as file:
            if file.seek(limit + 1) > limit:
                raise ShowtellError(f"{path}: unpacked, it is past the limit of {limit >> 20} MB.")
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise ShowtellError(f"{path}: not a whole gzip file ({error}). Copy it again.") from None


def as_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text
