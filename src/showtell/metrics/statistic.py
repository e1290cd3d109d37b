"""A metric as per-image counts and a rule for their sums, which is all that resampling needs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

RESAMPLES = 1000
SHUFFLES = 2000
_CHUNK = 100  # resamples at a time, to bound memory


class Statistic(NamedTuple):
    counts: np.ndarray  # [images, k]
    combine: Callable[[np.ndarray], np.ndarray]  # sums[…, k] → scores[…]

    @property
    def value(self) -> float:
        return float(self.combine(self.counts.sum(0)))

    @property
    def per_image(self) -> np.ndarray:
        return self.combine(self.counts)

    def _resampled(self, seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        images = len(self.counts)
        sums = []
        for _ in range(RESAMPLES // _CHUNK):
            draws = rng.integers(images, size=(_CHUNK, images))
            times_drawn = np.stack([np.bincount(row, minlength=images) for row in draws])
            sums.append(times_drawn @ self.counts)
        return self.combine(np.concatenate(sums))

    def interval(self, seed: int = 0) -> list[float]:
        """95%, by the percentile bootstrap over images."""
        (ordered,) = _in_a_fixed_order(self)
        return np.quantile(ordered._resampled(seed), [0.025, 0.975]).tolist()

    def against(self, baseline: "Statistic", seed: int = 0) -> dict[str, Any]:
        """The difference, its interval, and a two-sided p by swapping the systems' captions."""
        self, baseline = _in_a_fixed_order(self, baseline)
        observed = self.value - baseline.value
        rng = np.random.default_rng(seed)
        gap = baseline.counts - self.counts
        extreme = 0
        for _ in range(SHUFFLES // _CHUNK):
            moved = rng.integers(2, size=(_CHUNK, len(gap))) @ gap
            ours = self.combine(self.counts.sum(0) + moved)
            theirs = self.combine(baseline.counts.sum(0) - moved)
            extreme += (abs(ours - theirs) >= abs(observed) - 1e-12).sum()
        differences = self._resampled(seed) - baseline._resampled(seed)
        return {
            "baseline": baseline.value,
            "difference": observed,
            "interval": np.quantile(differences, [0.025, 0.975]).tolist(),
            "p": float((extreme + 1) / (SHUFFLES + 1)),
        }


def _in_a_fixed_order(*paired: Statistic) -> list[Statistic]:
    """Sort the images by their scores, so that what is drawn depends on no file's order."""
    scores = sum(statistic.per_image for statistic in paired)
    keys = np.column_stack([*(statistic.counts for statistic in paired), scores])
    order = np.lexsort(keys.round(9).T)
    return [statistic._replace(counts=statistic.counts[order]) for statistic in paired]


def over_seeds(runs: Sequence[Statistic]) -> Statistic:
    """The mean of several runs' scores on the same images."""

    def combine(sums: np.ndarray) -> np.ndarray:
        return runs[0].combine(sums.reshape(*sums.shape[:-1], len(runs), -1)).mean(-1)

    return Statistic(np.hstack([run.counts for run in runs]), combine)


def mean_of(sums: np.ndarray) -> np.ndarray:
    """For counts of (total, how many). The mean of nothing is 0."""
    return sums[..., 0] / sums[..., 1].clip(1)


def mean_counts(scores: object) -> np.ndarray:
    """The counts of a metric that is the mean of these scores, one for each image."""
    values = np.asarray(scores, float)
    return np.stack([values, np.ones_like(values)], 1)
