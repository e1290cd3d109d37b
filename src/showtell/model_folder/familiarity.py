"""What a model's training photos were like, as Gaussians. They hold no photo's own embedding."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from showtell.vision.item_rows import ItemRows, embedding, per_photo

MOST_AXES = 256
PHOTOS_AN_AXIS = 8  # with as many axes as photos, the axes would give those photos away
FLAGGED = 0.025  # the share of held-out items that is unfamiliar
TINY = 1e-12


def descriptions(item: ItemRows, has_summary: bool) -> np.ndarray:
    """[2, photos, D]: each photo's embedding at length 1, and the mean of its rows.

    The first tells its subject. The second is long where all parts of the photo are alike, which
    tells a beach from above from a snapshot of one.
    """
    photos = per_photo(item)
    subjects = np.array([embedding(rows, has_summary) for rows in photos], np.float64)
    subjects /= np.linalg.norm(subjects, axis=1, keepdims=True).clip(TINY)
    return np.array([subjects, [rows.mean(0, np.float64) for rows in photos]])


class Familiarity(NamedTuple):
    """A Gaussian for each of the two `descriptions`."""

    means: np.ndarray  # [2, 1, D]
    axes: np.ndarray  # [2, D, k], along which the photos differ most
    variances: np.ndarray  # [2, k + 1]: along each of those, and last along any other
    limit: np.ndarray  # []: the distance past which an item is unfamiliar

    @classmethod
    def fit(cls, training: np.ndarray, held_out: Sequence[np.ndarray]) -> "Familiarity":
        """From the `descriptions` of all training photos, and of each held-out item."""
        _, photos, width = training.shape
        means = training.mean(1, keepdims=True)
        centred = training - means
        variances, axes = np.linalg.eigh(centred.mT @ centred / photos)
        variances = variances[:, ::-1].clip(TINY)
        count = min(MOST_AXES, photos // PHOTOS_AN_AXIS, width - 1)
        kept = np.column_stack([variances[:, :count], variances[:, count:].mean(1)])
        arrays = means, axes[..., ::-1][..., :count], kept, np.array(np.inf)
        fitted = cls(*(array.astype(np.float32) for array in arrays))
        # A new item is as likely to take any place among these, whatever their distribution.
        distances = sorted(map(fitted.distance, held_out))
        place = min(math.ceil((1 - FLAGGED) * (len(distances) + 1)), len(distances))
        return fitted._replace(limit=np.array(distances[place - 1]))

    def coordinates(self, photos: np.ndarray) -> np.ndarray:
        """[k]: of an item's subject."""
        return (photos[0] - self.means[0]).mean(0) @ self.axes[0]

    def distance(self, photos: np.ndarray) -> float:
        """Of an item's strangest photo: the logarithms of its squared Mahalanobis distances."""
        centred = photos - self.means
        along = (centred @ self.axes) ** 2
        across = (centred**2).sum(2) - along.sum(2)
        squares = np.dstack([along, across.clip(0)]) / self.variances[:, None]
        return float(np.log1p(squares.sum(2)).sum(0).max())
