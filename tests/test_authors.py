import json
import os
import pickle
import sys
import types
import zlib
from itertools import takewhile
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, Workspace, build
from vg_weights import photo, random_weights, write_class_names, write_pickle

from showtell import Captioner, ShowtellError
from showtell.config.catalog import Catalog
from showtell.datasets.words import EOS, SPECIALS
from showtell.hardware.devices import CPU
from showtell.model_folder.authors import read_vocabulary
from showtell.model_folder.folder import ModelFolder
from showtell.model_folder.weights import load_net
from showtell.nets.protocol import Captions, Images
from showtell.pretrained.pickles import read_checkpoint
from showtell.vision.extractors import open_extractor
from showtell.vision.identity import identify


def test_the_reference_model_gives_the_authors_captions(data, cli):
    source = data / "m2-reference"
    assert (
        cli(
            "import-m2", source / "checkpoint.pth", "--vocab", source / "vocab.pkl", "--out", "m"
        ).code
        == 0
    )
    model, features = Captioner.load("m"), np.load(source / "features.npz")
    expected = json.loads((source / "expected.json").read_text())
    for beam in (1, 5):
        found = model.caption_features([features[one["image"]] for one in expected], beam=beam)
        theirs = [one[f"beam_{beam}"] for one in expected]
        assert [caption.text for caption in found] == [one["caption"] for one in theirs]
        assert [c.log_prob for c in found] == pytest.approx(
            [t["log_prob"] for t in theirs], abs=1e-3
        )
    with pytest.raises(ShowtellError, match="imported features"):
        model.caption([source / "any.jpg"])


def wave(name, shape):
    """Numbers that look random, and are the same with every NumPy."""
    n = np.arange(np.prod(shape), dtype=np.float64)
    return np.sin(n * n * 0.37 + zlib.crc32(name.encode()) % 1000).astype(np.float32).reshape(shape)


def import_frozen_model(cli, monkeypatch, features=6):
    """Into the folder m. Returns what their code computed with it, and its vocabulary."""
    frozen = json.loads((ROOT / "tests/fixtures/m2_authors.json").read_text())
    frozen["shapes"]["encoder.fc.weight"][1] = features
    weights = {
        name: torch.from_numpy(0.4 * wave(name, shape) + name.endswith("norm.weight"))
        for name, shape in frozen["shapes"].items()
    }
    weights["decoder.fc.weight"][[1, 2]] = 0  # their search may write <pad> and <bos>
    torch.save({"state_dict": weights}, "theirs.pth")
    vocab = type("Vocab", (), {"__module__": "data.vocab"})()
    vocab.itos = [*SPECIALS, *(f"w{i}" for i in range(4, 30))]
    for module in ("data", "data.vocab"):
        monkeypatch.setitem(sys.modules, module, types.SimpleNamespace(Vocab=type(vocab)))
    Path("vocab.pkl").write_bytes(pickle.dumps(vocab))
    assert cli("import-m2", "theirs.pth", "--vocab", "vocab.pkl", "--out", "m").code == 0
    return frozen, vocab


@pytest.mark.slow
def test_a_checkpoint_of_the_authors_shape_captions_photos_through_vg(cli, monkeypatch, server):
    import_frozen_model(cli, monkeypatch, features=2048)
    write_pickle(server.folder / "vg.pkl", random_weights())
    write_class_names("names.txt")
    regions = {"short_side": 64, "proposals": 3}
    vg = {"weights": f"{server.url}/vg.pkl", "classes": "names.txt", "regions": regions}
    monkeypatch.setenv("SHOWTELL_CACHE", str(Path("cache").absolute()))
    folder = Workspace(Path.cwd())
    folder.set(extractors={"vg": vg})
    photo().save("photo.png")

    detector = open_extractor(identify("vg", Catalog.here().extractor("vg")), CPU, Path("m"))
    (rows,) = detector([detector.prepare(photo())])
    (expected,) = Captioner.load("m").caption_features([rows["features"]])
    result = cli("caption", "m", "photo.png", "--json")
    (row,) = result.lines()
    assert row["caption"] == expected.text
    assert row["log_prob"] == pytest.approx(expected.log_prob, abs=1e-3)
    assert "photos go through his detector" in result.err

    # Built as a model, it keeps the extractor that it was given, whatever `vg` is later.
    folder.set(models={"theirs": {"weights": "m", "extractor": "vg"}})
    build("model", dataset="coco", model="theirs")
    folder.set(extractors={"vg": {"weights": "gone.pkl"}})
    (found,) = Captioner.load("models/coco_theirs").caption(["photo.png"])
    assert found.log_prob == pytest.approx(expected.log_prob, abs=1e-3)


def test_m2_computes_the_numbers_of_the_authors_code(cli, monkeypatch):
    frozen, vocab = import_frozen_model(cli, monkeypatch)
    features = [3 * wave(f"image {i}", (rows, 6)) for i, rows in enumerate(frozen["rows"])]
    captions = Captions.pad([[caption] for caption in frozen["captions"]])
    logits = load_net(ModelFolder.open("m")).eval()(Images.pad(features), captions).logits
    theirs = torch.tensor([step for caption in frozen["log_probs"] for step in caption])
    torch.testing.assert_close(logits.log_softmax(-1), theirs, atol=2e-4, rtol=0)
    found = Captioner.load("m").caption_features(features, beam=5)
    for ours, best in zip(found, frozen["beam_5"], strict=True):
        assert ours.words == [vocab.itos[i] for i in takewhile(EOS.__ne__, best["ids"])]
        assert ours.log_prob == pytest.approx(best["log_prob"], abs=1e-3)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("it-ran",)


def test_no_code_in_a_checkpoint_or_a_vocabulary_runs():
    torch.save({"state_dict": {}, "extra": MakesAFolder()}, "zipped.pth")
    torch.save({"extra": MakesAFolder()}, "old.pth", _use_new_zipfile_serialization=False)
    Path("vocab.pkl").write_bytes(pickle.dumps(MakesAFolder()))
    for read, name in (
        (read_checkpoint, "zipped.pth"),
        (read_checkpoint, "old.pth"),
        (read_vocabulary, "vocab.pkl"),
    ):
        with pytest.raises(ShowtellError, match=f"{name}: refused.*mkdir"):
            read(Path(name))
    assert not Path("it-ran").exists()


def test_a_checkpoint_of_the_authors_age_is_read():
    state = {
        "state_dict": {"w": torch.ones(2)},
        "rng": np.random.get_state(),
        "best": np.float64(1),
    }
    torch.save(state, "old.pth", _use_new_zipfile_serialization=False)
    Path("old.pth").write_bytes(Path("old.pth").read_bytes().replace(b"numpy._core", b"numpy.core"))
    assert read_checkpoint(Path("old.pth"))["state_dict"]["w"].tolist() == [1, 1]


def test_another_checkpoint_is_refused(data, cli):
    torch.save({"fc.weight": torch.ones(2)}, "other.pth")
    code, _, err = cli(
        "import-m2", "other.pth", "--vocab", data / "m2-reference/vocab.pkl", "--out", "m"
    )
    assert (code, "not a checkpoint of the M2 authors' code" in err) == (1, True)
    assert not Path("m").exists()
