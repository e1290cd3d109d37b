"""From values of more than 8 bits to the 256 levels of a picture."""

import numpy as np

Window = tuple[float, float]  # the values that are shown as black and as white


def extremes(values: np.ndarray) -> Window:
    """The least and the greatest of the values that are numbers."""
    numbers = values[np.isfinite(values)]
    return (float(numbers.min()), float(numbers.max())) if numbers.size else (0, 0)


def fills(values: np.ndarray, white: float) -> bool:
    """Whether the values were meant to be seen from 0 to `white`, the range of their type.

    Those of a 12-bit sensor stay far below it, and temperatures lie in a narrow band of it.
    """
    low, high = extremes(values)
    if low < 0 or high > white:
        return False
    return low == high or (high > white / 2 and high - low >= white / 4)


def to_levels(values: np.ndarray, window: Window, inverted: bool = False) -> np.ndarray:
    """As uint8. What is not a number is black."""
    low, high = window
    with np.errstate(over="ignore", invalid="ignore"):
        levels = ((values - low) * (255 / (high - low or 1))).round().clip(0, 255)
    if inverted:
        levels = 255 - levels
    return np.nan_to_num(levels).astype(np.uint8)
