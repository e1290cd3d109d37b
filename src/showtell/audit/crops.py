"""Whether one picture is a part of another, by its pixels."""

from functools import cache

import numpy as np
from PIL import Image

from showtell.vision.near_copies import edges

SIDE = 96
STEP = 0.05  # of the first search, as a share of the width or height
MOST_CUT = 0.45  # of the width, and of the height
ROUGH_SIDE = 10
PROMISING = 0.6
# Each later search looks to both sides of the best edges so far, by this step and at this size.
FINER = ((0.025, 16), (0.012, 24), (0.006, 32), (0.003, 32))

Span = tuple[float, float]  # from 0 to 1


def as_grey(image: Image.Image) -> np.ndarray:
    return np.asarray(image.convert("L").resize((SIDE, SIDE)), np.float32)


def likeness(first: np.ndarray, second: np.ndarray) -> float:
    """Up to 1: how well the edges of either agree with the best part of the other."""
    return max(_likeness_to_part(first, second), _likeness_to_part(second, first))


def _likeness_to_part(part: np.ndarray, whole: np.ndarray) -> float:
    cuts = np.arange(0, MOST_CUT + STEP / 2, STEP).round(3).tolist()
    spans = tuple((start, 1 - end) for start in cuts for end in cuts if start + end <= MOST_CUT)
    rough = _scaled(whole, *(_first_filters(spans),) * 2)
    wanted = _whole_at(part, ROUGH_SIDE)
    fits = _centred(rough) @ _centred(wanted)
    row, column = np.unravel_index(fits.argmax(), fits.shape)
    if fits[row, column] < PROMISING:
        return 0.0
    down = spans[row]
    across = spans[column]
    for step, side in FINER:
        downs = _around(down, step)
        acrosses = _around(across, step)
        parts = _scaled(whole, _filters(downs, side), _filters(acrosses, side))
        fits = edges(parts) @ edges(_whole_at(part, side))
        row, column = np.unravel_index(fits.argmax(), fits.shape)
        down = downs[row]
        across = acrosses[column]
    return min(1.0, float(fits.max()))


def _around(span: Span, step: float) -> tuple[Span, ...]:
    moves = (-step, 0, step)
    return tuple((max(0, span[0] + a), min(1, span[1] + b)) for a in moves for b in moves)


def _filters(spans: tuple[Span, ...], side: int) -> np.ndarray:
    """[spans, side, SIDE]: the weights that scale each span of a line to `side` pixels."""
    starts, ends = SIDE * np.array(spans, np.float32).T[..., None, None]
    widths = (ends - starts) / side
    centres = starts + widths * (np.arange(side, dtype=np.float32)[:, None] + 0.5)
    weights = (1 - np.abs(np.arange(SIDE, dtype=np.float32) + 0.5 - centres) / widths).clip(0)
    return weights / weights.sum(-1, keepdims=True)


@cache
def _first_filters(spans: tuple[Span, ...]) -> np.ndarray:
    return _filters(spans, ROUGH_SIDE)


def _scaled(grey: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """[down, across, side, side]: every pair of spans, in two products."""
    side = down.shape[1]
    parts = down.reshape(-1, SIDE) @ grey @ across.reshape(-1, SIDE).T
    return parts.reshape(len(down), side, len(across), side).transpose(0, 2, 1, 3)


def _whole_at(grey: np.ndarray, side: int) -> np.ndarray:
    weights = _filters(((0, 1),), side)
    return _scaled(grey, weights, weights)[0, 0]


def _centred(grey: np.ndarray) -> np.ndarray:
    vectors = grey.reshape(*grey.shape[:-2], -1)
    vectors = vectors - vectors.mean(-1, keepdims=True)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-3)
