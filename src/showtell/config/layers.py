"""Reading one layer of settings, and laying it over another."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from showtell.errors import ShowtellError
from showtell.io.files import read_text

MAX_SETTINGS_BYTES = 1 << 20


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would keep the last in silence."""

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
        settings = yaml.load(read_text(path, MAX_SETTINGS_BYTES), _Loader) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ShowtellError(f"{path}, line {line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise ShowtellError(f"{path}: not valid YAML: {error}.") from None
    if not isinstance(settings, dict):
        raise ShowtellError(f"{path}: expected `key: value` settings, such as `datasets:`.")
    return settings


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Key by key; lists replace, and so does a network of another kind."""
    merged = dict(base)
    if changes.get("url", base.get("url")) != base.get("url"):  # these were facts of another file
        merged = {key: old for key, old in base.items() if key not in ("sha256", "gigabytes")}
    for key, new in changes.items():
        old = merged.get(key)
        both = isinstance(old, Mapping) and isinstance(new, Mapping)
        if both and new.get("kind", old.get("kind")) == old.get("kind"):  # type: ignore[union-attr]
            new = merge(old, new)  # type: ignore[arg-type]
        merged[key] = new
    return merged
