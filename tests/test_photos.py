import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import work
from torchvision.transforms import functional

from showtell import Captioner, ShowtellError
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


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["x.png", "x.tif"])
def test_a_phone_photo_is_turned_upright_once(name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    noise(6, 4).save(name, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(name))
    for photo in (name, Image.open(name), load_photo(name)):
        np.testing.assert_array_equal(load_photo(photo), upright)


@pytest.mark.parametrize("name", ["x.jpg", "x.png", "x.webp"])
def test_wrong_exif_costs_no_photo(name):
    orientation = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    block = b"II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text + bytes(4)
    noise(32, 24).save(name, exif=b"Exif\0\0" + block)
    assert load_photo(name).size == (24, 32)
    noise(32, 24).save(name, exif=b"Exif\0\0" + bytes(20))
    assert load_photo(name).size == (32, 24)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "GIF", "WEBP"])
def test_a_damaged_file_is_read_or_named(format):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x011A: 72.0, 0x010F: "maker"})
    noise(8, 6).save(whole := io.BytesIO(), format, exif=exif)
    random = np.random.default_rng(0)
    refusals = []
    for _ in range(40):
        content = np.frombuffer(whole.getvalue(), np.uint8).copy()
        content[random.integers(120, size=2)] = random.integers(16, size=2)
        try:
            assert load_photo(content.tobytes()).mode == "RGB"
        except ShowtellError as error:
            refusals.append(str(error))
    assert refusals
    assert all(text.startswith(f"a photo of {len(content)} bytes: ") for text in refusals)


def test_a_photo_may_be_bytes_an_open_file_or_an_array(built):
    model = Captioner.load(built / "models/scenes_tiny")
    noise(40, 30).save("x.png")
    pixels = np.asarray(noise(40, 30))
    expected = model.caption("x.png")
    score = model.log_prob("x.png", expected[0].text)
    with open("x.png", "rb") as file:
        forms = [Path("x.png").read_bytes(), file, file, pixels, pixels / 255, pixels.astype(int)]
        for photo in forms:
            np.testing.assert_array_equal(load_photo(photo), pixels)
            assert model.caption(photo) == expected
        assert model.log_prob(forms, [expected[0].text] * 6) == pytest.approx(score * 6, abs=1e-4)
    for several in (np.stack([pixels, pixels]), np.array(["x.png", "x.png"])):
        assert [caption.text for caption in model.caption(several)] == [expected[0].text] * 2
    with open("x.png") as text, pytest.raises(ShowtellError, match=r"x\.png: it is open for text"):
        model.caption(text)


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
