"""Anderson's detector. Its published weights are too large for a test, so these are random."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
import vg_weights
from PIL import Image
from support import ROOT, write_frcnn_weights
from vg_weights import photo, random_weights, write_checkpoint, write_class_names, write_pickle

from showtell import ShowtellError
from showtell.config.catalog import Catalog
from showtell.config.data import Regions
from showtell.hardware.devices import CPU
from showtell.vision.extractors import open_extractor
from showtell.vision.identity import identify
from showtell.vision.vg import Vg

REFERENCES = json.loads((ROOT / "tests/fixtures/vg_references.json").read_text())
SMALL = {"short_side": 64, "proposals": 6, "least": 6}


@pytest.fixture(scope="module")
def arrays():
    return random_weights()


def identity(**settings):
    return identify("x", Catalog({"extractors": {"x": settings}}).extractor("x"))


def opened(**settings):
    return open_extractor(identity(**settings), CPU, Path("model"))


def vg(weights, **settings):
    write_class_names("names.txt")
    return opened(**{"base": "vg", "weights": weights, "classes": "names.txt"} | settings)


@pytest.mark.parametrize(
    ("port", "width", "scale", "write"),
    [("detectron2", 64, 1, write_pickle), ("caffe", 4, 2, write_checkpoint)],
)
def test_proposals_scores_and_rows_are_those_of_the_published_code(port, width, scale, write):
    expected = {key: np.array(values) for key, values in REFERENCES[port].items()}
    write("weights.bin", random_weights(width, like_caffe=port == "caffe"))
    model = Vg(Path("weights.bin"), Regions(proposals=len(expected["boxes"])), []).eval()
    pixels = torch.tensor(np.array(photo())).permute(2, 0, 1).float()
    with torch.no_grad():
        (found,) = model(pixels[None], [scale])
    scores, classes = found.scores.max(1)
    rows = found.features.unflatten(1, (8, 256)).mean(2)
    assert found.boxes[:, 0].numpy() == pytest.approx(expected["boxes"], abs=0.02)
    assert classes.tolist() == expected["classes"].tolist()
    assert scores.numpy() == pytest.approx(expected["scores"], abs=2e-4)
    assert rows.numpy() == pytest.approx(expected["rows"], abs=5e-5)


def test_rows_have_their_class_names_and_a_photo_without_proposals_has_one():
    arrays = random_weights(like_caffe=True)
    arrays["roi_heads.box_predictor.cls_score.bias"][2] = 100  # after the background and "dog"
    write_checkpoint("vg.pth", arrays)
    detector = vg("vg.pth", regions=SMALL)
    rows, nothing = detector([detector.prepare(p) for p in (photo(), Image.new("RGB", (1, 1)))])
    assert rows["features"].shape == (6, 2048)
    assert rows["classes"][0] == b"television"
    assert nothing["boxes"].tolist() == [[0, 0, 1, 1]]


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("backbone.res4.22.conv3.norm.running_var", None, "lacks body.layer3.22.bn3.running_var"),
        (vg_weights.ANCHORS, None, "lacks anchors"),
        ("backbone.res2.0.conv1.norm.bias", None, "it has nothing for"),
        ("backbone.res4.23.conv1.weight", 1, r"has no backbone\.res4\.23\.conv1\.weight"),
        ("roi_heads.box_predictor.cls_score.bias", 81, "size mismatch for classifier.bias"),
    ],
)
def test_weights_load_whole_or_not_at_all(arrays, name, shape, message):
    changed = {key: array for key, array in arrays.items() if key != name}
    if shape:
        changed[name] = np.zeros(shape, np.float32)
    write_pickle("vg.pkl", changed)
    with pytest.raises(ShowtellError, match=f"(?s)vg.pkl: not weights for .*{message}"):
        vg("vg.pkl")


def test_a_pickle_that_would_run_code_is_refused():
    class Touch:
        def __reduce__(self):
            return open, ("touched", "w")

    Path("vg.pkl").write_bytes(pickle.dumps({"model": Touch()}))
    torch.save({"model": Touch()}, "vg.pth")
    for weights in ("vg.pkl", "vg.pth"):
        with pytest.raises(ShowtellError, match="refused, and nothing in it was run"):
            vg(weights)
    assert not Path("touched").exists()


def test_a_folders_config_must_describe_andersons_detector(arrays):
    Path("vg").mkdir()
    write_pickle("vg/pytorch_model.bin", arrays)
    Path("vg/config.yaml").write_text("model: {max_pool: true, pixel_std: [1.0, 1.0, 1.0]}")
    assert len(vg("vg").classes) == 1600
    Path("vg/config.yaml").write_text("ROI_BOX_HEAD: {RES5HALVE: true}")
    with pytest.raises(ShowtellError, match=r"config\.yaml: roi_box_head\.res5halve is True"):
        vg("vg")


def test_the_class_names_are_checked_and_pinned(server):
    Path("vg.pkl").write_bytes(b"is not read yet")
    write_class_names("names.txt")
    Path("other.txt").write_text(Path("names.txt").read_text().replace("dog", "cat"))
    Path("short.txt").write_text("dog\n")
    first = identity(base="vg", weights="vg.pkl", classes="names.txt")
    second = identity(base="vg", weights="vg.pkl", classes="other.txt")
    assert first.matches(second)  # the same features, in rows that name other classes
    assert first.key != second.key
    Path("other.txt").replace("names.txt")
    with pytest.raises(ShowtellError, match=r"names\.txt: these are not"):
        first.class_names(Path("model"))
    with pytest.raises(ShowtellError, match=r"short\.txt: 1 class names"):
        identity(base="vg", weights="vg.pkl", classes="short.txt")
    with pytest.raises(ShowtellError, match=r"extractors\.x\.classes: .* cannot be had"):
        identity(base="vg", weights="vg.pkl", classes=f"{server.url}/gone.txt")


@pytest.mark.parametrize("kind", ["vg", "frcnn", pytest.param("detr", marks=pytest.mark.slow)])
def test_photos_of_one_size_run_together_and_give_the_rows_that_they_give_alone(kind, arrays):
    if kind == "vg":
        write_pickle("vg.pkl", arrays)
        detector = vg("vg.pkl", regions=SMALL)
    elif kind == "frcnn":
        write_frcnn_weights(Path("frcnn.pth"))
        detector = opened(base="frcnn", weights="frcnn.pth", regions=SMALL)
    else:
        detector = opened(base="detr", regions={"short_side": 64})
    sizes = [(80, 64), (64, 80), (160, 128), (80, 64), (80, 64)]
    photos = [detector.prepare(photo(*size, seed)) for seed, size in enumerate(sizes)]
    alone = detector(photos)

    batches = []
    detector.model.register_forward_pre_hook(lambda _, given: batches.append(len(given[0])))
    detector.at_once = 3  # as on a GPU
    for found, expected in zip(detector(photos), alone, strict=True):
        assert found["classes"].tolist() == expected["classes"].tolist()
        assert found["boxes"] == pytest.approx(expected["boxes"], abs=1e-4)
        assert found["scores"] == pytest.approx(expected["scores"], abs=1e-4)
        assert np.allclose(found["features"], expected["features"], rtol=2e-3, atol=1e-3)
    assert batches == [3, 1, 1]
