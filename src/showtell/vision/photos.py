"""The one image loader, and the crops that backbones see."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from showtell.config.data import Crop
from showtell.errors import ShowtellError
from showtell.io.files import check_size
from showtell.vision.store import Rows

MAX_PIXELS = 170_000_000
MAX_PHOTO_BYTES = 1 << 30
# Not every format that Pillow knows: some, such as EPS, would start another program.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM", "JPEG2000")

Photo = str | Path | Image.Image


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    check_size(path, MAX_PHOTO_BYTES)
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        cause = f"past the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
    except UnidentifiedImageError:
        empty = path.stat().st_size == 0
        cause = "the file is empty" if empty else "not a readable image; save it as JPEG or PNG"
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        cause = f"cannot be read ({error})"
    else:
        return
    raise ShowtellError(f"{path}: {cause}")


def check_photo(path: Path) -> None:
    """Decode all of it, small: a truncated JPEG passes Pillow's `verify`."""
    with _opened(path) as image:
        image.draft(None, (1, 1))
        image.load()


def load_photo(photo: Photo) -> Image.Image:
    """The upright RGB picture that a viewer shows."""
    if isinstance(photo, Image.Image):
        try:
            if not 0 < photo.width * photo.height <= MAX_PIXELS:
                raise ValueError(f"it must have from 1 to {MAX_PIXELS:,} pixels")
            return _as_shown(photo)
        except (
            OSError,
            SyntaxError,
            ValueError,
            EOFError,
            AssertionError,
            AttributeError,
        ) as error:
            cause = str(error) or "its file has been closed"
            raise ShowtellError(
                f"a PIL image of size {photo.size} cannot be read: {cause}"
            ) from None
    with _opened(Path(photo)) as image:
        return _as_shown(image)


def _as_shown(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these at 255
        values = np.asarray(image, dtype=np.float32)
        white = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
        image = Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        try:
            screen = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), screen, outputMode="RGB")  # type: ignore[assignment]
        except ImageCms.PyCMSError as error:
            raise ValueError(f"its colour profile is damaged: {error}") from None
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def crop_photo(image: Image.Image, crop: Crop) -> Rows:
    """pixels[1, size, size, 3], and boxes[1, 4]: the part of the photo that they show."""
    window = np.array([0.0, 0.0, 1.0, 1.0])
    if crop.fit == "centre":
        scaled = np.array(image.size) * crop.short_side // min(image.size)
        corner = np.round((scaled - crop.size) / 2)
        window = np.concatenate([corner / scaled, (corner + crop.size) / scaled])
    # Resizing just the window keeps a panorama from becoming a huge intermediate.
    left, top, right, bottom = window * np.tile(image.size, 2)
    pixels = image.resize((crop.size,) * 2, Image.Resampling.BICUBIC, (left, top, right, bottom))
    return {"pixels": np.asarray(pixels)[None], "boxes": window[None].astype(np.float32)}


def scale_photo(image: Image.Image, short_side: int, long_side: int) -> np.ndarray:
    """pixels[height, width, 3] for a detector, whose strides need 32 pixels on each side."""
    scale = min(short_side / min(image.size), long_side / max(image.size))
    width, height = (max(32, round(side * scale)) for side in image.size)
    return np.array(image.resize((width, height), Image.Resampling.BILINEAR))


def in_shard(photos: dict[str, list[str]], shard: str) -> dict[str, list[str]]:
    """The photos, each [digest, path], that fall into a shard such as `2-of-4` by their digest."""
    number, count = map(int, shard.split("-of-"))
    return {
        name: photo for name, photo in photos.items() if int(photo[0], 16) % count == number - 1
    }
