import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import work
from torchvision.transforms import functional

from showtell import ShowtellError
from showtell.config.data import Crop, Dataset
from showtell.io.files import read_json
from showtell.stages import manifest
from showtell.vision.photos import crop_photo, load_photo, scale_photo


def noise(width, height):
    return Image.fromarray(
        np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    )


@pytest.mark.parametrize(
    ("image", "format", "colour"),
    [
        (Image.new("L", (4, 4), 90), "JPEG", (90, 90, 90)),
        (Image.new("RGB", (4, 4), (255, 0, 0)).convert("P"), "GIF", (255, 0, 0)),
        (Image.new("RGBA", (4, 4), (0, 0, 255, 128)), "PNG", (127, 127, 255)),
        (Image.new("LA", (4, 4), (0, 0)), "PNG", (255, 255, 255)),
        (Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "JPEG", (255, 0, 0)),
        (Image.new("I;16", (4, 4), 100 * 257), "PNG", (100, 100, 100)),
        (Image.new("I;16", (4, 4), 100 * 257), "TIFF", (100, 100, 100)),
        (Image.new("RGB", (4, 4), (0, 200, 0)), "WEBP", (0, 200, 0)),
    ],
)
def test_a_photo_is_read_by_content_as_a_viewer_shows_it(image, format, colour):
    image.save("x.JPG", format)
    assert load_photo("x.JPG").getpixel((1, 1)) == pytest.approx(colour, abs=3)


def test_a_phone_photo_is_turned_upright():
    upright, exif = noise(6, 4), Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save("x.png", exif=exif)
    for photo in ("x.png", Image.open("x.png")):
        np.testing.assert_array_equal(load_photo(photo), upright)


@pytest.mark.parametrize("size", [(500, 375), (333, 640)])
def test_the_centre_crop_is_torchvisions(size):
    photo = noise(40, 40).resize(size)
    resized = functional.resize(photo, 256, functional.InterpolationMode.BICUBIC)
    expected = np.asarray(functional.center_crop(resized, 224)).astype(int)
    assert np.abs(crop_photo(photo, Crop())["pixels"][0] - expected).max() <= 2


@pytest.mark.parametrize("size", [(1, 1), (30_000, 3), (8660, 5774)])
def test_extreme_shapes_work(size):
    Image.new("L", size, 50).save("x.jpg")
    photo = load_photo("x.jpg")
    crop = crop_photo(photo, Crop())
    assert crop["pixels"].shape == (1, 224, 224, 3)
    assert (crop["pixels"] == 50).all()
    assert (crop["boxes"][0, :2] < crop["boxes"][0, 2:]).all()
    assert 32 <= min(scale_photo(photo, 600, 1000).shape[:2]) <= 600


def test_past_the_pixel_limit_only_the_header_is_read():
    Image.new("L", (1, 1)).save("x.png")
    content = bytearray(Path("x.png").read_bytes())
    content[16:24] = struct.pack(">II", 20_000, 20_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    Path("x.png").write_bytes(content)
    with pytest.raises(ShowtellError, match="limit of 170 megapixels"):
        load_photo("x.png")


def test_all_bad_photos_are_named_at_once_or_skipped():
    Path("p").mkdir()
    noise(64, 64).save("p/good.jpg")
    Path("p/cut.jpg").write_bytes(Path("p/good.jpg").read_bytes()[:-900])
    Path("p/empty.jpg").touch()
    Path("p/page.jpg").write_text("<html>")
    Path("c.csv").write_text(
        "".join(f"{n}.jpg,x\n" for n in ("good", "cut", "empty", "page", "gone"))
    )
    settings = {"images": "p", "captions": "c.csv"}
    with pytest.raises(ShowtellError) as error:
        manifest.photos(work(), "set", Dataset(**settings), [], 2, Path("out.json"))
    for case in (
        "cut.jpg: cannot be read",
        "empty.jpg: the file is empty",
        "page.jpg: not a",
        "gone.jpg: not found",
    ):
        assert case in str(error.value)
    manifest.photos(
        work(), "set", Dataset(**settings, skip_bad_images=True), [], 2, Path("out.json")
    )
    assert list(read_json(Path("out.json"))) == ["good.jpg"]
