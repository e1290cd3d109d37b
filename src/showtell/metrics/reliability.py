"""Whether captions' confidences hold: against their CIDEr, and by the scores of those kept."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from showtell.metrics.statistic import Statistic

GOOD = 0.5  # the CIDEr from which a caption is a good one. Stored models are fitted to it
BINS = 10
SHARES = 10  # points on the curve of score against the share kept


def ranks(values: Sequence[float] | np.ndarray) -> np.ndarray:
    """From 0.5 up. Equal values share the mean of their ranks."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[places]


def spearman(first: Sequence[float] | np.ndarray, second: np.ndarray) -> float | None:
    """None if either has only one value."""
    if not (np.ptp(first) and np.ptp(second)):
        return None
    return float(np.corrcoef(ranks(first), ranks(second))[0, 1])


def calibration_error(chances: np.ndarray, good: np.ndarray) -> float:
    """The mean gap between a caption's chance and the share that is good, in ten equal spans."""
    bins = (chances * BINS).astype(int).clip(max=BINS - 1)
    return float(np.abs(np.bincount(bins, good - chances)).sum() / len(chances))


def reliability(
    captions: Sequence[Mapping[str, Any]], statistics: Mapping[str, Statistic]
) -> dict[str, Any]:
    """A report's `confidence`. Each caption has its `confidence`, `unfamiliar` and `log_prob`."""
    chances = np.array([caption["confidence"] for caption in captions])
    found: dict[str, Any] = {
        "mean": float(chances.mean()),
        "unfamiliar": float(np.mean([caption["unfamiliar"] for caption in captions])),
    }
    if "CIDEr" in statistics:
        scores = statistics["CIDEr"].per_image
        found["good"] = float(np.mean(scores >= GOOD))
        found["calibration_error"] = calibration_error(chances, scores >= GOOD)
        found["spearman"] = spearman(chances, scores)
        log_probs = [caption["log_prob"] for caption in captions]
        found["spearman_of_log_prob"] = spearman(log_probs, scores)
    order = np.argsort(-chances, stable=True)
    found["kept"] = []
    for count in sorted({math.ceil(len(order) * part / SHARES) for part in range(1, SHARES + 1)}):
        kept = order[:count]
        point = {"share": count / len(order), "least_confidence": float(chances[kept[-1]])}
        for key, statistic in statistics.items():
            point[key] = statistic._replace(counts=statistic.counts[kept]).value
        found["kept"].append(point)
    return found
