"""What the first release stored opens, and is neither extracted nor trained again."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import build

from showtell import Captioner, ShowtellError
from showtell.cache.keys import FROZEN_DEFAULTS
from showtell.config.data import Extractor
from showtell.config.model import Model
from showtell.config.section import sections_in
from showtell.io.files import digest
from showtell.io.formats import Format
from showtell.vision.store import Store

pytestmark = pytest.mark.usefixtures("no_java")
MODELS = ["tiny", "tiny-soft", "tiny-hard", "both", "vectors"]


@pytest.mark.parametrize("model", MODELS)
def test_its_models_write_the_same_captions(released, model):
    texts, log_probs = zip(*released.read("expected.json")["captions"][model], strict=True)
    photos = sorted(Path("source/images").iterdir())[: len(texts)]
    found = Captioner.load(f"models/scenes_{model}").caption(photos)
    assert tuple(caption.text for caption in found) == texts
    assert [caption.log_prob for caption in found] == pytest.approx(log_probs, abs=1e-3)


def test_its_store_and_report_open(released, cli):
    with (
        Store(Path("features/scenes/tiny.h5")) as store,
        h5py.File(store.path, locking=False) as plain,
    ):
        assert store.extractor.model_dump() == json.loads(plain.attrs["extractor"])
        np.testing.assert_array_equal(store.read("scene-0001.jpg"), plain["features"][5:10])
    cider = released.read("reports/scenes_tiny.json")["metrics"]["CIDEr"]
    assert f"CIDEr    {cider:.3f}" in cli("show", "reports/scenes_tiny.json").out


def test_its_working_folder_is_taken_over(released, computed, cli):
    weights = {path: path.read_bytes() for path in Path("models").rglob("*.safetensors")}
    predictions = released.read("reports/scenes_tiny/predictions.json")
    assert "deleted  " not in cli("clean", "--delete").out
    for model in [*MODELS, "unmasked"]:
        build(model=model)
    assert computed == []
    assert all(path.read_bytes() == content for path, content in weights.items())
    assert released.read("reports/scenes_tiny/predictions.json") == predictions


def test_its_store_alone_spares_the_extraction(released, computed):
    shutil.rmtree("work")
    build("store")
    assert computed == []


def test_its_half_finished_run_is_finished(released, logs):
    build("model", model="half")
    assert "going on from step 30, in epoch 6" in logs.text
    losses = [
        [epoch["loss"] for epoch in history]
        for history in (
            released.read("models/scenes_half/history.json"),
            released.read("expected.json")["half"],
        )
    ]
    # Another kind of processor draws other dropout masks.
    assert losses[0][:5] == losses[1][:5]
    assert losses[0] == pytest.approx(losses[1], rel=0.03)


def test_the_frozen_defaults_stay_as_they_are_and_cover_every_setting():
    """Only add to the table, and then put its new digest here."""
    assert digest(FROZEN_DEFAULTS) == "2f54fa0f5ed7fe5d"
    fields = [*Model.model_fields.values(), *Extractor.model_fields.values()]
    sections = {Extractor, *(s for field in fields for s in sections_in(field.annotation))}
    keyed = {s.__name__: set(s.model_fields) for s in sections if s.__name__ != "Download"}
    assert keyed.items() <= {name: set(keys) for name, keys in FROZEN_DEFAULTS.items()}.items()


def test_migrations_run_in_order_from_the_stored_format():
    steps = [lambda old: old | {"seen": [2]}, lambda old: old | {"seen": [*old["seen"], 3]}]
    kind = Format("things", steps)
    assert kind.upgrade({"format": 1}, Path("x")) == {"format": 3, "seen": [2, 3]}
    assert kind.upgrade({"format": 2, "seen": []}, Path("x")) == {"format": 3, "seen": [3]}
    with pytest.raises(ShowtellError, match=r"format 4, .* up to format 3"):
        kind.upgrade({"format": 4}, Path("x"))
