"""Copies, blank frames and outliers. Photos go by their place in the list of embeddings."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from showtell.audit.crops import as_grey, likeness
from showtell.io.progress import Progress
from showtell.io.streams import prefetched
from showtell.vision.photos import load_small
from showtell.vision.picture_keys import window_in

FEWEST_NEIGHBOURS = 10
MOST_NEIGHBOURS = 100  # between the two, a twentieth of the photos
BLOCK_VALUES = 1 << 24  # similarities that are held at once
CANDIDATES = 2  # a photo's nearest neighbours, whose pixels are compared with its own
CANDIDATE_COSINE = 0.7
COPY_LIKENESS = 0.9
COPY_COSINE = 0.98  # where there are no pixels to compare
BLANK_SIDE = 32
BLANK_RANGE = 10  # levels
OUTLIER_NEARNESS = 0.6  # as a share of the usual photo's

Listed = Sequence[Sequence[str]]  # each photo's [key, path]
Pairs = dict[tuple[int, int], float]  # with a score up to 1


class Nearest(NamedTuple):
    cosines: np.ndarray  # [photos, neighbours], falling
    places: np.ndarray


def nearest(embeddings: np.ndarray) -> Nearest:
    """A block of photos at a time, so memory follows their number and not its square."""
    vectors = torch.from_numpy(embeddings)
    count = min(max(FEWEST_NEIGHBOURS, len(vectors) // 20), MOST_NEIGHBOURS, len(vectors) - 1)
    size = max(1, BLOCK_VALUES // len(vectors))
    cosines = torch.empty(len(vectors), count)
    places = torch.empty(len(vectors), count, dtype=torch.long)
    progress = Progress("comparing", len(vectors), "photos")
    for start in range(0, len(vectors), size):
        mine = slice(start, start + size)
        block = vectors[mine] @ vectors.T
        block.diagonal(start).fill_(-2)
        cosines[mine], places[mine] = block.topk(count)
        progress.advance(len(block))
    return Nearest(cosines.numpy(), places.numpy())


def _near_pairs(near: Nearest, least: float) -> Pairs:
    pairs = {}
    for photo, rank in np.argwhere(near.cosines[:, :CANDIDATES] >= least).tolist():
        other = int(near.places[photo, rank])
        pairs[min(photo, other), max(photo, other)] = min(1.0, float(near.cosines[photo, rank]))
    return pairs


def copies(near: Nearest, listed: Listed | None) -> Pairs:
    """Features propose and pixels decide: to a backbone, two forests are as alike as copies."""
    if listed is None:
        return _near_pairs(near, COPY_COSINE)
    grey = lru_cache(1024)(lambda photo: as_grey(_load(listed[photo])))
    candidates = _near_pairs(near, CANDIDATE_COSINE)
    progress = Progress("aligning", len(candidates), "pairs")
    scores = {pair: likeness(*map(grey, pair)) for pair in progress.over(candidates)}
    return {pair: score for pair, score in scores.items() if score >= COPY_LIKENESS}


def blank_frames(listed: Listed, threads: int) -> list[int]:
    """Those of one colour, but for noise."""

    def is_blank(photo: Sequence[str]) -> bool:
        pixels = np.asarray(_load(photo).resize((BLANK_SIDE,) * 2, Image.Resampling.BOX))
        return bool(np.ptp(pixels, axis=(0, 1)).max() <= BLANK_RANGE)

    found = prefetched(is_blank, listed, threads=threads, ahead=64)
    progress = Progress("viewing", len(listed), "photos")
    return [photo for photo, blank in enumerate(progress.over(found)) if blank]


def outliers(near: Nearest) -> dict[int, float]:
    """Up to 1, for a photo that is like no other.

    Only the farther half of its neighbours count, so that a few strangers cannot hide each other.
    """
    count = near.cosines.shape[1]
    if count < FEWEST_NEIGHBOURS:
        return {}
    nearness = near.cosines[:, count // 2 :].mean(1)
    least = OUTLIER_NEARNESS * np.median(nearness)
    if least <= 0:  # the photos are too few and too unlike to have neighbours
        return {}
    odd = np.flatnonzero(nearness < least).tolist()
    return {photo: min(1.0, float(1 - nearness[photo] / least)) for photo in odd}


def _load(photo: Sequence[str]) -> Image.Image:
    key, path = photo
    return load_small(path, 200, window_in([key]))
