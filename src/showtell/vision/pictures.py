"""From an opened image to the picture that a viewer shows, and the square that a backbone sees.

An ONNX export carries this file, deep.py and levels.py, so they import only NumPy and Pillow.
"""

import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageCms

from showtell.vision import deep
from showtell.vision.levels import Window

MAX_PIXELS = 170_000_000
# Not every format that Pillow knows: some, such as EPS, would start another program.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM", "JPEG2000")
UPRIGHT = {  # by EXIF's orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass
class Picture:
    image: Image.Image  # upright, in RGB
    bits: int = 8  # of each stored value
    has_more_pages: bool = False
    is_rescaled: bool = False  # not by the plain range of its type


def as_shown(
    image: Image.Image, window: Window | None, open_again: Callable[[], Image.Image] | None
) -> Picture:
    """Without `open_again`, deep colour has only the top bytes that Pillow keeps."""
    bits = deep.bits_of(image)
    image.load()
    shown = image
    is_rescaled = False
    if deep.is_deep_grey(image):
        shown, is_rescaled = deep.shown_grey(image, window)
    elif bits > 8 and open_again:
        shown, is_rescaled = deep.shown_colour(image, open_again, window)
    turn = _turn_of(image)
    upright = shown.copy() if turn is None else shown.transpose(turn)
    # A picture that is given to this loader again must not be turned twice.
    for key in ("exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp"):
        upright.info.pop(key, None)
    return Picture(in_rgb(upright), bits, is_rescaled=is_rescaled)


def _turn_of(image: Image.Image) -> Image.Transpose | None:
    """Other tags may be wrong, and a viewer ignores a block that is damaged."""
    with suppress(Exception):
        return UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def in_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        try:
            screen = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), screen, outputMode="RGB")  # type: ignore[assignment]
        except ImageCms.PyCMSError as error:
            raise ValueError(f"its colour profile is damaged: {error}") from None
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def square(image: Image.Image, size: int, short_side: int | None) -> tuple[np.ndarray, np.ndarray]:
    """pixels[size, size, 3], and the part of the image that they show, as fractions.

    That is its centre, once it is scaled to `short_side`. Without one, it is the whole, squashed.
    """
    window = np.array([0.0, 0.0, 1.0, 1.0])
    if short_side:
        scaled = np.array(image.size) * short_side // min(image.size)
        corner = np.round((scaled - size) / 2)
        window = np.concatenate([corner / scaled, (corner + size) / scaled])
    # Resizing just the window keeps a panorama from becoming a huge intermediate.
    left, top, right, bottom = window * np.tile(image.size, 2)
    pixels = image.resize((size, size), Image.Resampling.BICUBIC, (left, top, right, bottom))
    return np.asarray(pixels), window
