"""The captions in a cell, which may be a list or an object, or one as a program has printed it."""

import re
import statistics
import unicodedata
from collections.abc import Iterable
from typing import Any

from showtell.datasets.columns import caption_keys
from showtell.datasets.json_table import flatten
from showtell.datasets.printed import STARTS_LIKE_AN_OBJECT, parsed, printed_list
from showtell.datasets.table import cell_text, values_in
from showtell.datasets.words import has_unspaced
from showtell.errors import ShowtellError

_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\ufeff]")  # left by exports
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(REF|VALUE|DIV/0|NULL|NUM|SPILL|CALC|ERROR)!)")
_LONGEST_UNSPACED_WORD = 4  # in characters, of a typical Chinese, Japanese or Thai word


def captions_in(cell: Any, predictions: bool = False) -> list[str]:
    """`predictions` says which text is meant, should a printed object hold a reference too."""
    if isinstance(cell, str):
        text = _without_controls(cell).strip()
        if not text.startswith(("[", "(", "{")):
            return [_tidy(text)]
        if STARTS_LIKE_AN_OBJECT.match(text):
            cell = _captions_in_object(text, predictions)
        else:
            cell = printed_list(text)
    return [_tidy(cell_text(value)) for value in values_in(cell)]


def are_words(lists: Iterable[list[str]]) -> bool:
    """Whether each of a column's lists is one caption, word by word, and not several captions."""
    lists = [texts for texts in lists if any(texts)]
    texts = [text for texts in lists for text in texts]
    if not lists or any(" " in text for text in texts):
        return False
    unspaced = [len(text) for text in texts if has_unspaced(text)]
    if unspaced and statistics.median(unspaced) > _LONGEST_UNSPACED_WORD:
        return False
    return statistics.median(map(len, lists)) > 2


def has_words(text: str) -> bool:
    """An emoji is a word; `...` and `#N/A` are not."""
    return text[:1].isalnum() or (
        not _SPREADSHEET_ERROR.fullmatch(text)
        and any(c.isalnum() or unicodedata.category(c) == "So" for c in text)
    )


def _captions_in_object(text: str, predictions: bool) -> list[Any]:
    """Its keys are chosen among as a table's columns are."""
    value = parsed(text)
    while isinstance(value, list | tuple) and len(value) == 1:  # a batch of one
        value = value[0]
    cells = flatten({"cell": [*value] if isinstance(value, tuple) else value})
    by_key = {key.removeprefix("cell."): [*values_in(cells[key])] for key in cells if key != "cell"}
    texts = {key: [*filter(None, map(cell_text, values))] for key, values in by_key.items()}
    keys = caption_keys(texts, predictions)
    if len(keys) != 1:
        raise ShowtellError(
            f"cannot tell which text is the caption in the printed object {_tidy(text)[:120]}. "
            "Write only the caption into the cell"
        )
    return by_key[keys[0]]


def _without_controls(text: str) -> str:
    return text if text.isprintable() else _CONTROL.sub("", text)


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFC", _without_controls(text))
    return " ".join(text.split()) if "  " in text or not text.isprintable() else text.strip()
