"""What a metric's function is given, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from showtell.datasets.objects import Objects

if TYPE_CHECKING:  # it loads torch
    from showtell.metrics.clipscore import Judge


@dataclass(frozen=True)
class Evidence:
    """What is known of the images themselves. A metric gets the parts that it `needs`."""

    names: Sequence[str] = ()  # in the captions' order
    photos: Mapping[str, str] = field(default_factory=dict)  # paths, by their own names
    objects: Objects | None = None
    judge: "Judge | None" = None


@dataclass(frozen=True)
class Sample:
    """One system's captions, one for each image."""

    captions: Sequence[str]  # tokenised, with a space between tokens
    references: Sequence[Sequence[str]]  # of each image, tokenised too
    raw_captions: Sequence[str]  # as they were written
    raw_references: Sequence[Sequence[str]]
    evidence: Evidence
    threads: int

    def part(self, places: Sequence[int]) -> "Sample":
        """The images at these places."""

        def chosen(values: Sequence[Any]) -> list[Any]:
            return [values[place] for place in places] if values else []

        known = self.evidence
        return Sample(
            chosen(self.captions),
            chosen(self.references),
            chosen(self.raw_captions),
            chosen(self.raw_references),
            Evidence(chosen(known.names), known.photos, known.objects, known.judge),
            self.threads,
        )


@dataclass
class Measurement:
    counts: dict[str, np.ndarray]  # by column: [images, k], whose sums its formula takes
    details: dict[str, Any] = field(default_factory=dict)  # more keys for the report
    per_image: dict[str, list[Any]] = field(default_factory=dict)  # more for per_image.json
    warnings: list[str] = field(default_factory=list)
    meaningless: bool = False  # on these captions; a comparison then never calls it the best
