"""The one image loader, and the crops that backbones see."""

import io
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from showtell.config.data import Crop
from showtell.datasets.names import EXTRAS, UNREAD, is_unread
from showtell.errors import ShowtellError
from showtell.io.files import check_size
from showtell.vision import deep
from showtell.vision.levels import Window, extremes, fills, to_levels
from showtell.vision.picture_keys import digest_in, window_in
from showtell.vision.pictures import FORMATS, MAX_PIXELS, Picture, as_shown, in_rgb, square
from showtell.vision.store import Rows

MAX_PHOTO_BYTES = 1 << 30
HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")

Photo = str | os.PathLike[str] | Image.Image | bytes | IO[bytes] | np.ndarray

_reading = threading.Lock()  # a list may hold one open file twice


def is_one_photo(value: Any) -> bool:
    """An array of names, or a stack of photos [count, height, width, channels], is several."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "buif" and value.ndim < 4
    kinds = str | os.PathLike | Image.Image | bytes | bytearray | memoryview
    return isinstance(value, kinds) or hasattr(value, "read")


def photo_name(photo: Photo) -> str:
    """What a message calls it. An open file goes by its `name`, if it has one."""
    if isinstance(photo, str | os.PathLike):
        return str(Path(photo))
    if isinstance(photo, Image.Image):
        return f"a PIL image of size {photo.size}"
    if isinstance(photo, np.ndarray):
        return f"an array of shape {list(photo.shape)}"
    if isinstance(photo, bytes | bytearray | memoryview):
        return f"a photo of {len(photo):,} bytes"
    name = getattr(photo, "name", None)
    return name if isinstance(name, str) else "an open file"


def load_photo(photo: Photo, window: Window | None = None) -> Image.Image:
    """The upright RGB picture that a viewer shows. `window` is for values of more than 8 bits."""
    return read_picture(photo, window).image


def load_listed(listed: Sequence[str]) -> Image.Image:
    """A data set's photo, from the [key, path] that its list of photos has."""
    key, path = listed
    return load_photo(path, window_in([key]))


def load_small(path: str, side: int, window: Window | None = None) -> Image.Image:
    """Quicker for a large JPEG, which is decoded at a smaller size, but no less than `side`."""
    return read_picture(path, window, side).image


def read_picture(photo: Photo, window: Window | None = None, side: int | None = None) -> Picture:
    with _named_errors(photo):
        if isinstance(photo, np.ndarray):
            return _from_array(photo, window)
        if isinstance(photo, Image.Image):
            return _from_image(photo, window)
        with _opened(photo) as file:
            if _is_dicom(file, photo):
                return _from_dicom(file, window)
            with _open_image(file) as image:
                if side and image.format in ("JPEG", "MPO"):
                    _check_pixels(*image.size)
                    image.draft(None, (side, side))
                picture = _from_image(image, window, file)
                picture.has_more_pages = _has_more_pages(image, photo)
                return picture


def stored_bits(path: Path) -> int:
    """`Picture.bits`, with no pixel decoded."""
    with _named_errors(path), _opened(path) as file:
        if _is_dicom(file, path):
            return _open_scan(file).bits
        with _open_image(file) as image:
            return deep.bits_of(image)


def has_more_pixels(photo: IO[bytes], limit: int) -> bool:
    """With no pixel decoded."""
    with _named_errors(photo), _opened(photo) as file:
        try:
            is_scan = _is_dicom(file, photo)
            width, height = (_open_scan(file) if is_scan else _open_image(file)).size
        except Image.DecompressionBombError:
            return True
        return width * height > limit


class _Refused(Exception):
    """Its text gives the cause and the remedy, but not the photo."""


@contextmanager
def _named_errors(photo: Photo) -> Iterator[None]:
    try:
        yield
    except ShowtellError:
        raise
    except _Refused as error:
        cause = str(error)
    except Image.DecompressionBombError:
        cause = f"past the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
    except UnidentifiedImageError:
        cause = "not a readable image; save it as JPEG or PNG"
        if is_unread(photo_name(photo)):
            cause = UNREAD
    except Exception as error:  # decoders fail in every way on a damaged file
        is_closed = isinstance(photo, Image.Image) and not str(error)
        reason = "its file has been closed" if is_closed else str(error) or type(error).__name__
        cause = f"cannot be read ({reason})"
    else:
        return
    raise ShowtellError(f"{photo_name(photo)}: {cause}")


def _opened(photo: Any) -> IO[bytes]:
    if isinstance(photo, str | os.PathLike):
        check_size(Path(photo), MAX_PHOTO_BYTES)
        return open(photo, "rb")
    if isinstance(photo, io.TextIOBase):
        raise _Refused("it is open for text; open it with 'rb'")
    if hasattr(photo, "read"):
        with _reading:
            with suppress(OSError, AttributeError):  # a pipe or a download cannot go back
                photo.seek(0)
            photo = photo.read()
    if len(photo) > MAX_PHOTO_BYTES:
        raise _Refused(f"past the limit of {MAX_PHOTO_BYTES >> 20} MB")
    return io.BytesIO(photo)


def _head(file: IO[bytes]) -> bytes:
    file.seek(0)
    head = file.read(132)
    file.seek(0)
    if not head:
        raise _Refused("the file is empty")
    return head


def _is_dicom(file: IO[bytes], photo: Photo) -> bool:
    """One without the mark begins with a tag of group 2 or 8, as no other format here does."""
    head = _head(file)
    is_named_so = photo_name(photo).lower().endswith((".dcm", ".dicom"))
    return head[128:] == b"DICM" or (is_named_so and head[:2] in (b"\2\0", b"\x08\0"))


def _need(extra: str) -> None:
    if not find_spec(EXTRAS[extra]):
        raise _Refused(f"{extra.upper()} needs an extra: pip install 'showtell[{extra}]'")


def _open_image(file: IO[bytes]) -> Image.Image:
    head = _head(file)
    if head[4:8] == b"ftyp" and head[8:12] in HEIF_BRANDS and b"avi" not in head[:40]:
        _need("heic")
        from pillow_heif import HeifImageFile

        return HeifImageFile(file)
    return Image.open(file, formats=FORMATS)


def _open_scan(file: IO[bytes]) -> Any:
    _need("dicom")
    from showtell.vision.dicom import Scan

    return Scan(file)


def _check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if not width * height:
        raise _Refused("it has no pixels")


def _from_dicom(file: IO[bytes], window: Window | None) -> Picture:
    scan = _open_scan(file)
    _check_pixels(*scan.size)
    image = Image.fromarray(scan.levels(window))
    is_deep_grey = scan.bits > 8 and image.mode == "L"
    return Picture(in_rgb(image), scan.bits, scan.has_more_frames, is_rescaled=is_deep_grey)


def _from_image(
    image: Image.Image, window: Window | None, file: IO[bytes] | None = None
) -> Picture:
    _check_pixels(*image.size)
    return as_shown(image, window, partial(_open_image, file) if file else None)


def _from_array(array: np.ndarray, window: Window | None) -> Picture:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim != 2 and array.shape[2:] not in ((3,), (4,)):
        raise _Refused("give [height, width], or [height, width, channels] in RGB or RGBA")
    _check_pixels(*array.shape[:2])
    if array.dtype in (np.uint8, bool):
        return _from_image(Image.fromarray(array), None)
    values = array.astype(np.float32)
    colour = values if values.ndim == 2 else values[..., :3]
    white = next((top for top in (1, 255) if extremes(values)[1] <= top), 65535)
    levels = to_levels(values, (0, white))  # of which the alpha stays
    window = window or ((0, white) if fills(colour, white) else extremes(colour))
    levels[tuple(map(slice, colour.shape))] = to_levels(colour, window)
    return Picture(in_rgb(Image.fromarray(levels)), 8 * array.itemsize)


def _has_more_pages(image: Image.Image, photo: Photo) -> bool:
    if image.format == "MPO":  # so is many a phone's JPEG, for its preview or its depth map
        return photo_name(photo).lower().endswith(".mpo")
    with suppress(Exception):  # what follows the first page may be damaged
        return bool(getattr(image, "is_animated", False))
    return True


def crop_photo(image: Image.Image, crop: Crop) -> Rows:
    """pixels[1, size, size, 3], and boxes[1, 4]: the part of the photo that they show."""
    pixels, window = square(image, crop.size, crop.short_side if crop.fit == "centre" else None)
    return {"pixels": pixels[None], "boxes": window[None].astype(np.float32)}


def scale_photo(image: Image.Image, short_side: int, long_side: int) -> np.ndarray:
    """pixels[height, width, 3] for a detector, whose strides need 32 pixels on each side."""
    scale = min(short_side / min(image.size), long_side / max(image.size))
    width, height = (max(32, round(side * scale)) for side in image.size)
    return np.array(image.resize((width, height), Image.Resampling.BILINEAR))


def in_shard(photos: dict[str, list[str]], shard: str) -> dict[str, list[str]]:
    """The photos, each [key, path], that fall into a shard such as `2-of-4` by their digest."""
    number, count = map(int, shard.split("-of-"))
    return {
        name: photo
        for name, photo in photos.items()
        if int(digest_in(photo[0]), 16) % count == number - 1
    }
