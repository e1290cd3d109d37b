"""The captions in a cell, without what programs have left around them."""

import ast
import json
import re
import unicodedata
import warnings
from contextlib import suppress
from typing import Any

from showtell.datasets.table import cell_text, values_in

_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\ufeff]")  # left by exports
_STRING = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_LIST = re.compile(rf"\[\s*(?:{_STRING}[\s,]*+)*+\]")  # as JSON, Python or NumPy print one
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(REF|VALUE|DIV/0|NULL|NUM|SPILL|CALC|ERROR)!)")
_MARKER = (
    r"(?:<\|?/?(?:s|start|end|[sbe]os|pad|(?:start|end)(?:oftext|seq))\|?>"
    r"|\[(?:cls|sep|pad|[sbe]os|start|end)\]|\b(?:start|end)seq\b)"
)
_AT_THE_ENDS = re.compile(rf"^(?:{_MARKER} ?)++|(?: ?{_MARKER}){{1,300}}+(?: ?\.)?$", re.IGNORECASE)
_BARE_MARKERS = re.compile(r"(?:start|[sb]os) (.*) (?:end|eos)")


def captions_in(cell: Any) -> list[str]:
    if isinstance(cell, str):
        if "[" not in cell or not _LIST.fullmatch(cell.strip()):
            return [_tidy(cell)]
        with suppress(ValueError, SyntaxError):
            cell = [*map(_unquoted, re.findall(_STRING, cell))]
    return [_tidy(cell_text(value)) for value in values_in(cell)]


def _unquoted(literal: str) -> str:
    with suppress(ValueError):
        return json.loads(literal)
    with warnings.catch_warnings(action="ignore"):  # about unknown escapes
        return ast.literal_eval(literal)


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFC", text if text.isprintable() else _CONTROL.sub("", text))
    return " ".join(text.split()) if "  " in text or not text.isprintable() else text.strip()


def has_words(text: str) -> bool:
    """An emoji is a word; `...` and `#N/A` are not."""
    return text[:1].isalnum() or (
        not _SPREADSHEET_ERROR.fullmatch(text)
        and any(c.isalnum() or unicodedata.category(c) == "So" for c in text)
    )


def without_markers(captions: list[str]) -> tuple[list[str], str]:
    """Also returns one of the markers that a decoder had left, if there were any."""
    if len(captions) > 1 and all(map(_BARE_MARKERS.fullmatch, captions)):
        return [_BARE_MARKERS.sub(r"\1", text) for text in captions], captions[0].split()[0]
    kept, marker = [], ""
    for text in captions:
        maybe = "<" in text or "[" in text or "seq" in text.lower()  # the pattern is slow
        if maybe and (found := _AT_THE_ENDS.search(text)):
            marker, text = marker or found[0].strip(), _AT_THE_ENDS.sub("", text)
        kept.append(text)
    return kept, marker
