"""One model's scores on several folds, as one result."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from showtell.io.text import natural_order
from showtell.metrics.statistic import Statistic

Report = dict[str, Any]


def over_folds(folds: Sequence[Statistic]) -> Statistic:
    """The mean of the folds' scores, each on its own images."""
    if len(folds) == 1:
        return folds[0]
    blocks = []  # [images, fold, k + 1]: an image's counts and a 1, in its own fold's place
    for number, fold in enumerate(folds):
        images, width = fold.counts.shape
        block = np.zeros((images, len(folds), width + 1))
        block[:, number, :-1] = fold.counts
        block[:, number, -1] = 1
        blocks.append(block.reshape(images, -1))

    def combine(sums: np.ndarray) -> np.ndarray:
        by_fold = sums.reshape(*sums.shape[:-1], len(folds), -1)
        drawn = by_fold[..., -1] > 0  # a resample may have no image of a small fold
        with np.errstate(all="ignore"):
            scores = folds[0].combine(by_fold[..., :-1])
        return np.mean(scores, axis=-1, where=drawn)

    return Statistic(np.vstack(blocks), combine)


def merged_warnings(reports: Mapping[str, Report]) -> list[str]:
    """Each warning once. Unless all the reports have it, it begins with its report's label."""
    shared = set.intersection(*(set(report["warnings"]) for report in reports.values()))
    warnings = (
        warning if warning in shared else f"{label}: {warning}"
        for label, report in reports.items()
        for warning in report["warnings"]
    )
    return list(dict.fromkeys(warnings))


def merged_report(reports: Sequence[Report]) -> Report:
    """The first fold's report, with all folds' warnings and their scores by group and domain."""
    if len(reports) == 1:
        return reports[0]
    warnings = merged_warnings({f"Fold {n}": report for n, report in enumerate(reports, 1)})
    meaningless = [key for r in reports for key in r["diagnostics"].get("meaningless", ())]
    merged = reports[0] | {"warnings": warnings, "diagnostics": {"meaningless": meaningless}}
    for kind in ("groups", "domains"):
        parts = defaultdict(list)
        for report in reports:
            for part, scores in report.get(kind, {}).items():
                parts[part].append(scores)
        names = sorted(parts, key=natural_order)
        merged[kind] = {name: _weighted_mean(parts[name]) for name in names}
    return merged


def _weighted_mean(folds: list[dict[str, Any]]) -> dict[str, Any]:
    sizes = [fold["images"] for fold in folds]
    keys = [key for key in folds[0] if all(isinstance(fold.get(key), float) for fold in folds)]
    means = {key: np.average([fold[key] for fold in folds], weights=sizes) for key in keys}
    return means | {"images": sum(sizes)}
