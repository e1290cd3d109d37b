"""The names that crops, rows and ready-made captions are kept under.

One file gives different pictures under different windows. So a picture's *key* is its file's
digest, and after it how the values became levels, unless that was by the range of their type.
"""

from collections.abc import Iterable

from showtell.vision.levels import Window

OWN_RANGE = "own"


def picture_key(digest: str, window: Window | None) -> str:
    """Of a deep photo that is shown in a window, or else from its least to its greatest value."""
    return f"{digest}@{','.join(map(str, window)) if window else OWN_RANGE}"


def digest_in(key: str) -> str:
    """What tells copies, and the photos that a model was trained on."""
    return key.partition("@")[0]


def window_in(keys: Iterable[str]) -> Window | None:
    """The window of these pictures. A data set has one at most."""
    for key in keys:
        low, comma, high = key.partition("@")[2].partition(",")
        if comma:
            return float(low), float(high)
    return None


def has_other_window(keys: Iterable[str], window: Window | None) -> bool:
    return any("@" in key and window_in([key]) != window for key in keys)
