"""OpenVINO against torch, on small models of the kinds that it is used for."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from support import need
from tiny_models import TEXT, VISION

from showtell.config.data import Extractor
from showtell.hardware.devices import CPU
from showtell.hardware.engine import Engine, has_engine
from showtell.io.digests import remembered_digests
from showtell.io.files import file_digest, write_json
from showtell.pretrained.locate import weights_digest
from showtell.vision import grids

KINDS = {
    "dinov2": (transformers.Dinov2Model, transformers.Dinov2Config(**VISION)),
    "siglip": (
        transformers.SiglipModel,
        transformers.SiglipConfig(text_config=TEXT, vision_config=VISION),
    ),
}


@pytest.fixture(autouse=True)
def _small_counts_as_large(monkeypatch, tmp_path):
    monkeypatch.setenv("SHOWTELL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("showtell.pretrained.locate.LARGE", 0)


def save(kind, seed=0):
    torch.manual_seed(seed)
    KINDS[kind][0](KINDS[kind][1]).save_pretrained("model")
    write_json(Path("model/preprocessor_config.json"), {"do_normalize": False})


def rows(count=3):
    settings = Extractor(backbone="model", crop={"size": 48}, grid=2, summary=True)
    grid, rng = grids.Grid(settings, Path("model"), CPU), np.random.default_rng(0)
    photos = [
        Image.fromarray(rng.integers(256, size=(50, 60, 3), dtype="u1")) for _ in range(count)
    ]
    found = np.stack([one["features"] for one in grid([*map(grid.prepare, photos)])])
    return found, isinstance(grid.backbone, Engine)


@pytest.mark.parametrize("kind", KINDS)
def test_it_gives_torchs_rows_and_converts_once(kind, monkeypatch, logs):
    if not has_engine(CPU, "float32"):
        pytest.skip("needs OpenVINO on x86")
    for seed in (0, 1):  # new weights in the same place are converted anew
        save(kind, seed)
        found, converted = rows()
        with monkeypatch.context() as patch:
            patch.setenv("SHOWTELL_PLAIN", "1")
            expected, plain_converted = rows()
        assert (converted, plain_converted) == (True, False)
        np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-3)
    np.testing.assert_array_equal(rows(1)[0], found[:1])
    assert logs.text.count("converting") == 2
    for blob in Path("cache/openvino").glob("*.blob"):
        blob.write_bytes(blob.read_bytes()[:-9] + bytes(range(9)))
    np.testing.assert_array_equal(rows()[0], found)
    assert sys.modules["openvino_telemetry"] is None


@pytest.mark.parametrize("damage", [b"", b'{"crc32": 1', b"[]", b"{}", b"\xff\x00"])
def test_a_damaged_description_is_made_again(damage, logs):
    if not has_engine(CPU, "float32"):
        pytest.skip("needs OpenVINO on x86")

    def start():
        return Engine(lambda: torch.nn.Conv2d(3, 2, 1), "key", 4, "float32")

    start().about.write_bytes(damage)
    assert [start().parameters, start().parameters] == [8, 8]  # 3 × 2 weights and 2 biases
    assert logs.text.count("converting") == 2


def test_weights_are_hashed_again_only_when_they_change(monkeypatch):
    (file := Path("weights.pth")).write_bytes(b"a")
    first = weights_digest(file)
    with monkeypatch.context() as patch:
        patch.setattr("hashlib.file_digest", None)
        assert weights_digest(file) == first
    file.write_bytes(b"bb")
    assert weights_digest(file) != first


@pytest.mark.parametrize("damage", ["", "[1]", "{\"'file'\": 1}"])
def test_a_damaged_memo_of_digests_is_made_again(damage):
    Path("file").write_bytes(b"a")
    (memo := Path("memo.json")).write_text(damage)
    assert remembered_digests(["file"], memo) == [file_digest(Path("file"))]
    assert file_digest(Path("file")) in memo.read_text()


@pytest.mark.slow
def test_a_later_caption_loads_neither_transformers_nor_the_workflow():
    need(has_engine(CPU, "float32"), "needs OpenVINO on x86")
    from support import save_model

    from showtell.config.catalog import Catalog
    from showtell.vision.identity import identify

    extractor = identify("dinov2-small", Catalog().extractor("dinov2-small"))
    save_model(Path("model"), features=384, extractor=extractor)
    Image.new("RGB", (40, 30), "red").save("x.png")
    command = [sys.executable, "-X", "importtime", "-m", "showtell", "caption", "model", "x.png"]
    first, later = (subprocess.run(command, capture_output=True, text=True) for _ in range(2))
    assert (later.returncode, later.stdout) == (0, first.stdout)
    loaded = {line.split("|")[-1].strip() for line in later.stderr.splitlines()}
    assert "openvino" in loaded
    assert not loaded & {"transformers", "torchvision", "spacy", "snakemake", "matplotlib"}
