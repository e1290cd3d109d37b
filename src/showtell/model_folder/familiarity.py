"""What a model's training photos were like, as one Gaussian. It holds no photo's own embedding."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from showtell.vision.item_rows import ItemRows, embedding, per_photo

MOST_AXES = 256
PHOTOS_AN_AXIS = 8  # with as many axes as photos, the axes would give those photos away
FLAGGED = 0.025  # the share of held-out items that is unfamiliar
TINY = 1e-12


def directions(item: ItemRows, has_summary: bool) -> np.ndarray:
    """[photos, D]: the embedding of each of an item's photos, at length 1."""
    vectors = np.array([embedding(rows, has_summary) for rows in per_photo(item)], np.float64)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(TINY)


class Familiarity(NamedTuple):
    mean: np.ndarray  # [D]
    axes: np.ndarray  # [D, k], along which the photos differ most
    variances: np.ndarray  # [k + 1]: along each of those, and last along any other
    limit: np.ndarray  # []: the distance past which an item is unfamiliar

    @classmethod
    def fit(cls, training: np.ndarray, held_out: Sequence[np.ndarray]) -> "Familiarity":
        """From the `directions` of all training photos, and of each held-out item."""
        mean = training.mean(0)
        centred = training - mean
        variances, axes = np.linalg.eigh(centred.T @ centred / len(training))
        variances = variances[::-1].clip(TINY)
        count = min(MOST_AXES, len(training) // PHOTOS_AN_AXIS, len(mean) - 1)
        kept = np.append(variances[:count], variances[count:].mean())
        arrays = mean, axes[:, ::-1][:, :count], kept, np.array(np.inf)
        fitted = cls(*(array.astype(np.float32) for array in arrays))
        # A new item is as likely to take any place among these, whatever their distribution.
        distances = sorted(map(fitted.distance, held_out))
        place = min(math.ceil((1 - FLAGGED) * (len(distances) + 1)), len(distances))
        return fitted._replace(limit=np.array(distances[place - 1]))

    def coordinates(self, photos: np.ndarray) -> np.ndarray:
        """[photos, k]"""
        return (photos - self.mean) @ self.axes

    def distance(self, photos: np.ndarray) -> float:
        """The squared Mahalanobis distance of an item's strangest photo."""
        along = self.coordinates(photos) ** 2
        across = ((photos - self.mean) ** 2).sum(1) - along.sum(1)
        return float((np.column_stack([along, across]) / self.variances).sum(1).max())
