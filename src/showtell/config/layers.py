"""Reading one layer of settings, and laying it over another."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from showtell.errors import ShowtellError
from showtell.io.text import read_text

MAX_SETTINGS_BYTES = 1 << 20
MAX_VALUES = 100_000  # with every anchor written out
# By YAML's type, the spellings that are converted. Others would not read back as they were typed.
_EXACT = {
    "bool": "(?i)true|false",
    "int": r"0|-?[1-9]\d{0,30}",
    "float": r"-?(0|[1-9]\d*)\.(0|\d*[1-9])|[-+\d.]+[eE].*",
    "timestamp": "",
    "value": "",
}


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would keep the last, and changes no text's meaning."""

    def construct_document(self, node: yaml.Node) -> Any:
        waiting = [node]
        for _ in range(MAX_VALUES):
            if not waiting:
                return super().construct_document(node)
            current = waiting.pop()
            if isinstance(current, yaml.MappingNode):
                waiting += [value for _, value in current.value]
            elif isinstance(current, yaml.SequenceNode):
                waiting += current.value
            if len(waiting) > MAX_VALUES:
                break
        problem = f"with its anchors written out, it is past the limit of {MAX_VALUES:,} values"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=current.start_mark)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """`no`, `1.10`, `007` and dates stay text; a setting that wants a number converts them."""
        kind = node.tag.rpartition(":")[2]
        is_converted = isinstance(node, yaml.ScalarNode) and kind in _EXACT
        if is_converted and not re.fullmatch(_EXACT[kind], node.value):
            return node.value
        return super().construct_object(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"'{key.value}' appears twice; merge the two"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
            if key.tag != "tag:yaml.org,2002:merge":
                key.tag = "tag:yaml.org,2002:str"  # a data set may be called 2024 or no
        return super().construct_mapping(node, deep)


def read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.load(read_text(path, limit=MAX_SETTINGS_BYTES), _Loader) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ShowtellError(f"{path}, line {line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise ShowtellError(f"{path}: not valid YAML: {error}.") from None
    if not isinstance(settings, dict):
        raise ShowtellError(f"{path}: expected `key: value` settings, such as `datasets:`.")
    return settings


def _kind(network: Any) -> Any:
    return network.get("source") or network.get("kind")


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Key by key; lists replace, and so does a network of another kind."""
    merged = dict(base)
    if changes.get("url", base.get("url")) != base.get("url"):  # these were facts of another file
        merged = {key: old for key, old in base.items() if key not in ("sha256", "gigabytes")}
    for key, new in changes.items():
        old = merged.get(key)
        both = isinstance(old, Mapping) and isinstance(new, Mapping)
        if both and (key != "network" or _kind(new) in (None, _kind(old))):
            new = merge(old, new)  # type: ignore[arg-type]
        merged[key] = new
    return merged
