"""Settings of a comparison, and the grid of models that its `vary:` spans."""

import json
import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from showtell.config.layers import merge
from showtell.config.model import Model
from showtell.config.section import Section, Several, Whole
from showtell.errors import suggest
from showtell.io.files import digest

MAX_POINTS = 100

Point = dict[str, Any]  # a value for each dotted key


class Comparison(Section):
    dataset: str | None = None
    """By default the one of its own name."""
    split: Literal["test", "val"] = "test"
    """Choose settings on `val`."""
    models: Annotated[Several[str], Field(min_length=1)]
    """The first is the baseline of the significance tests."""
    seeds: Several[Whole] = []
    """Each model is trained with each; by default only with its own. An ensemble runs once."""
    folds: bool = False
    """Run on each of the data set's `folds`, and give the mean and deviation over them."""
    vary: dict[str, list[Any]] = {}
    """Values by dotted key. Each model runs with every combination of the keys that it reads."""

    @field_validator("vary", mode="before")
    @classmethod
    def _is_a_grid(cls, given: Any) -> dict[str, list[Any]]:
        vary = dict(_flat(given)) if isinstance(given, Mapping) else {}
        if not vary:
            raise ValueError("give it settings and their values, as in {train.rate: [1e-3, 2e-3]}")
        for key, values in vary.items():
            if (top := key.partition(".")[0]) == "seed":
                raise ValueError("list the seeds under `seeds:`")
            if top not in Model.model_fields:
                raise ValueError(f"models have no '{top}'; {suggest(top, Model.model_fields)}")
            if not values:
                raise ValueError(f"{key} has no values; give it some, or take it out")
            if len({*map(digest, values)}) < len(values):
                raise ValueError(f"{key} has a value twice")
        if (count := math.prod(map(len, vary.values()))) > MAX_POINTS:
            raise ValueError(
                f"{count:,} combinations are past the limit of {MAX_POINTS}; vary less"
            )
        return vary

    def points(self, name: str, model: Model) -> dict[str, Point]:
        """The models that one of its `models` stands for, by their names."""
        keys = [key for key in self.vary if model.reads(key.partition(".")[0])]
        points = {}
        for values in product(*(self.vary[key] for key in keys)):
            point = dict(zip(keys, values, strict=True))
            points[f"{name}-v{digest(point)[:6]}" if point else name] = point
        return points


def _flat(settings: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from _flat(value, f"{above}{key}.")
        elif isinstance(value, list | tuple | Mapping):
            yield f"{above}{key}", list(value)
        else:
            yield f"{above}{key}", [] if value is None else [value]


def nested(point: Point) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, value in point.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        settings = merge(settings, value)
    return settings


def spelled(point: Point) -> dict[str, str]:
    return {k: v if isinstance(v, str) else json.dumps(v) for k, v in point.items()}
