import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

from showtell import Captioner, ShowtellError
from showtell.authors import read_vocabulary
from showtell.pickles import read_checkpoint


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
