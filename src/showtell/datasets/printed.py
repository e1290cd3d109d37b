"""Lists and objects in a cell, as JSON, Python or NumPy prints them."""

import ast
import json
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

_STRING = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_STRINGS = re.compile(rf"\[\s*(?:{_STRING}[\s,]*+)*+\]")  # NumPy prints them without commas
_STARTS_LIKE_A_LIST = re.compile(r"""[\[(][\[(\s]*['"]""")
STARTS_LIKE_AN_OBJECT = re.compile(rf"[\[(\s]*\{{\s*{_STRING}\s*:")


def printed_list(text: str) -> list[Any] | str:
    """The items of a list or tuple, without any scores beside them; or else the text as it is."""
    if _STRINGS.fullmatch(text):
        strings = [parsed(string) for string in re.findall(_STRING, text)]
        return text if None in strings else strings
    if _STARTS_LIKE_A_LIST.match(text) and isinstance(items := parsed(text), list | tuple):
        return _without_numbers(items)
    return text


def _without_numbers(items: Iterable[Any]) -> list[Any]:
    return [
        _without_numbers(item) if isinstance(item, list | tuple) else item
        for item in items
        if isinstance(item, str | list | tuple)
    ]


def parsed(text: str) -> Any:
    """A value as JSON or Python prints it, or None. Neither parser runs code."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    failures = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError)
    with suppress(*failures), warnings.catch_warnings(action="ignore"):  # about unknown escapes
        return ast.literal_eval(text)
    return None
