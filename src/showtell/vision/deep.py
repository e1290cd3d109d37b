"""Photos with more than 8 bits a value, which Pillow would clip at 255 or cut to their top byte."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import BITSPERSAMPLE, PHOTOMETRIC_INTERPRETATION, SAMPLEFORMAT

from showtell.vision.levels import Window, extremes, fills, to_levels

NO_DATA = 42113  # GDAL's tag for the value that stands for a gap
WHITE_IS_ZERO = 0
UNSIGNED = 1
# Read in the other byte order, a value's top byte is its bottom one.
OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def bits_of(image: Image.Image) -> int:
    """Of each value. Ask before the image is loaded: in colour, only its decoder knows."""
    if is_deep_grey(image):
        return _tags(image).get(BITSPERSAMPLE, [32 if image.mode == "F" else 16])[0]
    tiles = getattr(image, "tile", [])
    is_deep_colour = tiles and _raw_mode(tiles[0])[:-1] in ("RGB;16", "RGBA;16", "RGBX;16")
    return 16 if is_deep_colour else 8


def shown_grey(image: Image.Image, window: Window | None) -> tuple[Image.Image, bool]:
    """The picture, and whether it differs from the plain scaling of its type's range."""
    tags = _tags(image)
    stored = np.asarray(image)
    if image.mode == "I" and tags and tags.get(SAMPLEFORMAT, [UNSIGNED])[0] == UNSIGNED:
        stored = stored.view(np.uint32)
    values = _with_gaps(stored, tags)
    white = 65535
    if image.mode == "F":
        white = 1 if extremes(values)[1] <= 1 else 255
    elif bits_of(image) == 12:
        white = 4095
    if not window:
        window = (0, white) if fills(values, white) else extremes(values)
    inverted = tags.get(PHOTOMETRIC_INTERPRETATION) == WHITE_IS_ZERO
    levels = to_levels(values, window, inverted)
    return Image.fromarray(levels), not np.array_equal(levels, _plainly_scaled(image))


def _plainly_scaled(image: Image.Image) -> np.ndarray:
    """Rows that were saved under a photo's digest alone were made from this picture."""
    values = np.asarray(image, dtype=np.float32)
    if image.mode != "F":
        return to_levels(values, (0, 65535))
    return to_levels(values, (0, 1 if values.max() <= 1 else 255))


def shown_colour(
    image: Image.Image, open_again: Callable[[], Any], window: Window | None
) -> tuple[Image.Image, bool]:
    """The same for 16-bit colour. The channels share one range, which keeps the hues."""
    top = np.array(image)
    if not window and fills(top[..., :3], 255) and top[..., :3].any():
        return image, False
    with open_again() as again:
        again.tile = [_in_other_order(tile) for tile in again.tile]
        bottom = np.asarray(again)
    values = _with_gaps(top[..., :3].astype(np.uint16) << 8 | bottom[..., :3], _tags(image))
    top[..., :3] = to_levels(values, window or extremes(values))
    return Image.fromarray(top), not np.array_equal(top, np.asarray(image))


def is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def _tags(image: Image.Image) -> Any:
    return getattr(image, "tag_v2", {})


def _with_gaps(stored: np.ndarray, tags: Any) -> np.ndarray:
    values = stored.astype(np.float32)
    if NO_DATA in tags:
        values[values == np.float32(tags[NO_DATA])] = np.nan
    return values


def _raw_mode(tile: Any) -> str:
    """How a part of the file lays out its bytes, such as `RGB;16B`."""
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _in_other_order(tile: Any) -> Any:
    mode = _raw_mode(tile)
    other = mode[:-1] + OTHER_ORDER[mode[-1]]
    return tile._replace(args=(other, *tile.args[1:]) if isinstance(tile.args, tuple) else other)
