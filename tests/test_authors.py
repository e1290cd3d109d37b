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
from support import ROOT

from showtell import Captioner, ShowtellError
from showtell.datasets.words import EOS, SPECIALS
from showtell.model_folder.authors import read_vocabulary
from showtell.model_folder.folder import ModelFolder
from showtell.model_folder.weights import load_net
from showtell.nets.protocol import Captions, Images
from showtell.pretrained.pickles import read_checkpoint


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


def test_m2_computes_the_numbers_of_the_authors_code(cli, monkeypatch):
    frozen = json.loads((ROOT / "tests/fixtures/m2_authors.json").read_text())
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
