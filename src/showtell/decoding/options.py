"""What a caller may ask of the search."""

import math
import reprlib
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from showtell.config.model import MAX_BEAM
from showtell.errors import ShowtellError


def expect(holds: object, name: str, wanted: str, given: object) -> None:
    if not holds:
        raise ShowtellError(f"{name} must be {wanted}, not {reprlib.repr(given)}.")


def _within(value: Any, kind: type, low: float, high: float) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and low <= value <= high  # type: ignore[operator]


@dataclass(frozen=True)
class Options:
    beam: int | None = None
    attention: bool = False
    top: int = 1
    sample: bool = False
    temperature: float = 1.0
    top_p: float = 1.0
    seed: int | None = None

    def __post_init__(self) -> None:
        count = f"a whole number from 1 to {MAX_BEAM}"
        expect(
            self.beam is None or _within(self.beam, Integral, 1, MAX_BEAM), "beam", count, self.beam
        )
        expect(_within(self.top, Integral, 1, MAX_BEAM), "top", count, self.top)
        for name in ("attention", "sample"):
            flag = getattr(self, name)
            expect(
                flag is None or isinstance(flag, Integral | np.bool_), name, "True or False", flag
            )
        expect(
            _within(self.temperature, Real, 1e-6, 1e6), "temperature", "above 0", self.temperature
        )
        expect(_within(self.top_p, Real, 1e-9, 1), "top_p", "above 0, and at most 1", self.top_p)
        whole = self.seed is None or _within(self.seed, Integral, 0, math.inf)
        expect(whole, "seed", "a whole number from 0", self.seed)
        if not self.sample and (self.temperature != 1 or self.top_p != 1):
            raise ShowtellError("a temperature and a top-p are for sampling. Add `sample`.")
