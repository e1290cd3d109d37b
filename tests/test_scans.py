"""Photos of more than 8 bits, DICOM, HEIC, and the formats that are not read."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import dcmread, dcmwrite
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import (
    DeflatedExplicitVRLittleEndian,
    ExplicitVRBigEndian,
    ExplicitVRLittleEndian,
    SecondaryCaptureImageStorage,
)
from support import build

from showtell import Captioner, ShowtellError
from showtell.config.catalog import Catalog
from showtell.datasets.names import Finder
from showtell.planning.sources import forget_scans
from showtell.vision.photos import load_photo, read_picture
from showtell.vision.store import Store

pytestmark = pytest.mark.usefixtures("no_java")
RAMP = np.tile(np.arange(256), (4, 1))


def grey(photo, window=None):
    return np.asarray(load_photo(photo, window))[..., 0].astype(int)


def write_dicom(path, values, bits=12, photometric="MONOCHROME2", **tags):
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    data.SOPClassUID = SecondaryCaptureImageStorage
    data.set_pixel_data(values.astype(np.uint16), photometric, bits)
    data.update(tags)
    data.save_as(path, enforce_file_format=True)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("full.png", (RAMP * 257).astype(np.uint16)),
        ("twelve.png", (RAMP * 16).astype(np.uint16)),
        ("warm.tif", (29_000 + RAMP * 20).astype(np.uint16)),
        ("to_255.tif", RAMP.astype(np.int32)),
        ("signed.tif", (RAMP * 8 - 1000).astype(np.int32)),
        ("to_4000.tif", (RAMP * 4000 / 255).astype(np.float32)),
        ("gap.tif", np.where(RAMP == 0, [[np.nan], [0], [0], [0]], RAMP / 255).astype(np.float32)),
    ],
)
def test_a_deep_ramp_goes_from_black_to_white(name, values):
    Image.fromarray(values).save(name)
    np.testing.assert_array_equal(grey(name), RAMP)


def test_a_full_range_photo_is_not_stretched():
    Image.fromarray((RAMP[:, 40:200] * 257).astype(np.uint16)).save("x.png")
    np.testing.assert_array_equal(grey("x.png"), RAMP[:, 40:200])
    assert not read_picture("x.png").is_rescaled


def test_twelve_bits_of_colour_keep_their_hues():
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + zlib.crc32(kind + body).to_bytes(4)

    colours = np.stack([RAMP, RAMP // 2, RAMP * 0], -1)
    lines = b"".join(b"\0" + line.tobytes() for line in (colours * 16).astype(">u2"))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 256, 4, 16, 2, 0, 0, 0))
    body = chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b"")
    np.testing.assert_array_equal(load_photo(b"\x89PNG\r\n\x1a\n" + header + body), colours)


@given(st.integers(0, 30_000), st.integers(1, 100))
def test_a_window_shows_a_value_alike_in_every_photo(black, step):
    values = (black + RAMP * step).astype(np.uint16)
    window = (black, black + 255 * step)
    for part in (slice(None), slice(10, 20)):
        np.testing.assert_array_equal(grey(Image.fromarray(values[:, part]), window), RAMP[:, part])
    np.testing.assert_array_equal(grey(RAMP.astype(np.uint8), window), RAMP)


@pytest.mark.parametrize(
    ("syntax", "words"), [(ExplicitVRLittleEndian, "<u2"), (ExplicitVRBigEndian, ">u2")]
)
def test_a_dicom_palette_is_read_in_either_byte_order(syntax, words):
    write_dicom("x.dcm", RAMP, photometric="PALETTE COLOR")
    data = dcmread("x.dcm")
    data.PixelData = RAMP.astype(words).tobytes()
    for colour in ("Red", "Green", "Blue"):
        data.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        palette = np.arange(255, -1, -1) << 8
        data.add_new(f"{colour}PaletteColorLookupTableData", "OW", palette.astype(words).tobytes())
    data.file_meta.TransferSyntaxUID = syntax
    little = syntax.is_little_endian
    dcmwrite("x.dcm", data, implicit_vr=False, little_endian=little, force_encoding=True)
    np.testing.assert_allclose(grey("x.dcm"), 255 - RAMP, atol=1)


def test_dicom_has_its_scale_window_and_polarity():
    hounsfield = {"RescaleSlope": 2, "RescaleIntercept": -1000}
    write_dicom("plain.dcm", RAMP * 4)
    write_dicom("negative.dcm", RAMP * 4, photometric="MONOCHROME1")
    write_dicom("ct.dcm", RAMP * 4, WindowCenter=-488, WindowWidth=1024, **hounsfield)
    np.testing.assert_array_equal(grey("plain.dcm"), RAMP)
    np.testing.assert_array_equal(grey("negative.dcm"), 255 - RAMP)
    assert np.abs(grey("ct.dcm") - np.minimum(2 * RAMP, 255)).max() <= 1
    np.testing.assert_array_equal(grey("ct.dcm", (-1000, 1040)), RAMP)


def test_a_deflated_scan_is_read_unless_it_unpacks_past_the_limit(monkeypatch):
    write_dicom("plain.dcm", np.tile(np.arange(0, 4096, 16), (256, 1)))
    data = dcmread("plain.dcm")
    data.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    data.save_as("deflated.dcm")
    assert load_photo("deflated.dcm").tobytes() == load_photo("plain.dcm").tobytes()
    monkeypatch.setattr("showtell.vision.dicom.MAX_INFLATED_BYTES", 100_000)
    with pytest.raises(ShowtellError, match="unpacked, it is past the limit"):
        load_photo("deflated.dcm")


def write_mixed_folder():
    import pillow_heif

    Path("p").mkdir()
    teal = Image.new("RGB", (64, 48), "teal")
    pillow_heif.from_pillow(teal).save("p/phone.heic")
    teal.save("p/card.jpg")
    teal.save("p/twin.jpg")
    teal.save("p/pair.mpo", save_all=True, append_images=[teal])
    write_dicom("p/IM0001", RAMP)
    Image.fromarray(RAMP.astype(np.uint16)).save("p/deep.png")
    Path("p/raw.cr3").write_bytes(b"raw")
    Path("p/README").write_text("no photo")
    names = ["phone.heic", "card.jpg", "twin.jpg", "pair.mpo", "IM0001", "deep.png"]
    Path("c.csv").write_text("image,caption\n" + "".join(f"{n},a plain card\n" for n in names))


def test_check_tells_of_sizes_depths_copies_pages_and_other_formats(cli):
    write_mixed_folder()
    assert load_photo("p/phone.heic").getpixel((9, 9)) == pytest.approx((0, 128, 128), abs=3)
    code, out, err = cli("check", "c.csv", "--images", "p")
    assert code == 0
    assert "sizes:   256×4 to 64×48, median 64×48" in out
    assert "depths:  4 of 8 bits, 1 of 12 bits, 1 of 16 bits\n         2 shown in a range" in out
    assert "copies:  2: IM0001 = deep.png, card.jpg = twin.jpg" in out
    assert "first page or frame of many is read (1): pair.mpo" in err
    assert "passed over (1): p/raw.cr3" in err


def test_a_missing_extra_and_an_unread_format_are_named_with_their_remedy(cli, monkeypatch):
    write_mixed_folder()
    with open("c.csv", "a") as file:
        file.write("raw.cr3,a raw file\n")
    monkeypatch.setattr("showtell.vision.photos.find_spec", lambda _: None)
    code, _, err = cli("check", "c.csv", "--images", "p")
    assert code == 1
    assert "p/phone.heic: HEIC needs an extra: pip install 'showtell[heic]'" in err
    assert "p/IM0001: DICOM needs an extra: pip install 'showtell[dicom]'" in err
    assert "p/raw.cr3: this format is not read; save it as" in err


def test_caption_passes_over_no_picture_in_silence(cli, built):
    write_mixed_folder()
    code, out, err = cli("caption", built / "models/scenes_tiny", "p")
    assert (code, len(out.splitlines())) == (0, 6)
    assert "passed over (1): p/raw.cr3" in err
    assert "p/pair.mpo: only its first page" in err


def test_a_bare_id_means_the_picture_that_was_made_from_a_scan():
    finder = Finder(["a/1.dcm", "a/1.png", "a/2.dcm"])
    assert [finder.find(name) for name in ("1", "2", "1.dcm")] == [
        ["a/1.png"],
        ["a/2.dcm"],
        ["a/1.dcm"],
    ]


def test_a_window_must_rise():
    with pytest.raises(ShowtellError, match=r"datasets\.demo\.window: give the value of black"):
        Catalog({"datasets": {"demo": {"window": [4095, 0]}}}).dataset("demo")


@pytest.fixture
def scans(built, tmp_path, monkeypatch):
    """The built folder, where the first photo is now one of 16 bits that uses them all."""
    folder = built.copy(tmp_path / "scans")
    monkeypatch.chdir(folder.path)
    deepen(0, 257)
    return folder


def deepen(number, factor):
    path = f"source/images/scene-000{number}.jpg"
    values = np.array(Image.open(path).convert("L"), np.uint16)
    values[0, :2] = 0, 255
    Image.fromarray(values * factor).save(path, "PNG")
    forget_scans()
    return path


@pytest.mark.parametrize(("factor", "stale"), [(257, 0), (16, 1)])
def test_of_an_earlier_releases_rows_only_the_black_ones_are_stale(scans, computed, factor, stale):
    deepen(1, factor)
    with pytest.MonkeyPatch.context() as earlier:
        earlier.setattr("showtell.vision.deep.fills", lambda *_: True)
        earlier.setattr("showtell.planning.sources.ways_of_reading", lambda *_: [])
        build("store")
    with Store(Path("features/scenes/tiny.h5")) as store:
        digests = store.digests_by_name()
        black = store.read("scene-0001.jpg")
    computed.clear()
    assert bool(build("store")) == bool(stale)
    assert computed == ["photo"] * stale
    with Store(Path("features/scenes/tiny.h5")) as store:
        assert store.digests_by_name() == digests  # which models have listed as trained on
        assert np.array_equal(store.read("scene-0001.jpg"), black) != stale
    assert build("store") == []


def test_a_window_travels_with_the_model(scans, computed):
    photo = deepen(1, 16)
    build("store")
    computed.clear()
    scans.set(datasets={"scenes": {"window": [0, 8191]}})
    build("model")
    assert computed == ["photo", "photo", "xe"]

    model = Captioner.load("models/scenes_tiny")
    shown = (np.asarray(Image.open(photo)) * (255 / 8191)).round().astype(np.uint8)
    with Store(Path("features/scenes/tiny.h5")) as store:
        stored = model.caption_features([store.read("scene-0001.jpg")])[0]
    found = [caption.log_prob for caption in model.caption([photo, shown, load_photo(photo)])]
    assert found[:2] == pytest.approx([stored.log_prob] * 2, abs=1e-4)
    assert found[2] != pytest.approx(stored.log_prob, abs=1e-4)

    same = {"images": "source/images", "captions": "captions.csv", "metrics": "bleu", "shards": 1}
    scans.set(datasets={"new": same | {"train_on": "scenes"}})
    for window, warnings in [(None, 0), ([0, 100], 1)]:
        scans.set(datasets={"new": {"window": window}})
        build("decode", dataset="new", split="test")
        said = scans.read("reports/new_tiny/details/test.json")["warnings"]
        assert sum("`window: [0.0, 8191.0]`" in text for text in said) == warnings
