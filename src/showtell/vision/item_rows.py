"""From the rows of an item's photos to the one array that a network reads.

The rows keep their width. So any network can read items, and a model of single photos can be
fine-tuned on them. Stored models depend on the marks: never change them.
"""

import hashlib
import math
from collections.abc import Sequence
from functools import cache

import numpy as np

MARK = 0.5  # a mark's length, as a share of its row's

# A photo's [L, D], or one such array for each photo of an item.
ItemRows = np.ndarray | Sequence[np.ndarray]


def per_photo(item: ItemRows) -> Sequence[np.ndarray]:
    return [item] if isinstance(item, np.ndarray) else item


def row_counts(item: ItemRows, limit: int | None = None) -> list[int]:
    """How many rows of each photo a network reads, if it reads only a photo's first `limit`."""
    return [len(rows[:limit]) for rows in per_photo(item)]


def joined(item: ItemRows, limit: int | None = None) -> np.ndarray:
    """Each photo's first `limit` rows. Those of a later photo have its place's mark added."""
    first, *later = (rows[:limit] for rows in per_photo(item))
    if not later:
        return first
    parts = [first]
    for place, rows in enumerate(later, 1):
        rows = rows.astype(np.float32)
        size = np.sqrt(np.mean(rows**2, axis=1, keepdims=True))  # extractors differ widely in it
        parts.append(rows + MARK * size * _signs(place, rows.shape[1]))
    return np.concatenate(parts)


def embedding(item: ItemRows, has_summary: bool) -> np.ndarray:
    """[D]: a photo's summary row, or else the mean of its rows.

    A later photo's is flipped by its place's signs, which leaves it almost orthogonal to those at
    other places. So two items are near if their first photos are, and their second photos too.
    """
    photos = per_photo(item)
    first, *later = (rows[-1] if has_summary else rows.mean(0, np.float32) for rows in photos)
    if not later:
        return first
    flipped = [vector * _signs(place, len(vector)) for place, vector in enumerate(later, 1)]
    return sum(flipped, first) / math.sqrt(len(photos))


@cache
def _signs(place: int, width: int) -> np.ndarray:
    """[width] of -1 and 1, as if drawn at random. Unlike NumPy's draws, a hash never changes."""
    noise = np.frombuffer(hashlib.shake_128(f"photo {place}".encode()).digest(width), np.uint8)
    return np.where(noise < 128, -1, 1).astype(np.float32)
