"""What each release stored opens whole, and nothing that it finished is trained again."""

import csv
import json
import shutil
import tarfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import ROOT, build, unpack_release

from showtell import Captioner, ShowtellError
from showtell.cache.keys import FROZEN_DEFAULTS
from showtell.config.catalog import Catalog
from showtell.config.data import Extractor
from showtell.config.model import Model
from showtell.config.network_file import load_class
from showtell.config.section import sections_in
from showtell.io.files import digest
from showtell.io.formats import Format
from showtell.planning.plan import Plan
from showtell.vision.store import Store

pytestmark = pytest.mark.usefixtures("no_java")
FIRST = "format-1"
SECOND = "format-1-2651fab"
MODELS = {
    FIRST: ["tiny", "tiny-soft", "tiny-hard", "both", "vectors"],
    SECOND: ["tiny", "consensus", "own"],
}


@pytest.fixture(params=[FIRST, SECOND])
def release(request):
    return request.param


@pytest.fixture
def folder(release, tmp_path, monkeypatch):
    unpacked = unpack_release(tmp_path / "released", release)
    monkeypatch.chdir(unpacked.path)
    return unpacked


def test_its_models_write_the_same_captions(release, folder):
    for model in MODELS[release]:
        texts, log_probs = zip(*folder.read("expected.json")["captions"][model], strict=True)
        photos = sorted(Path("source/images").iterdir())[: len(texts)]
        network = load_class("updown.py:UpDown") if model == "own" else None
        found = Captioner.load(f"models/scenes_{model}", network=network).caption(photos)
        assert tuple(caption.text for caption in found) == texts, model
        assert [caption.log_prob for caption in found] == pytest.approx(log_probs, abs=1e-3)


def test_its_store_and_report_open(folder, cli):
    with (
        Store(Path("features/scenes/tiny.h5")) as store,
        h5py.File(store.path, locking=False) as plain,
    ):
        assert store.extractor.model_dump() == json.loads(plain.attrs["extractor"])
        np.testing.assert_array_equal(store.read("scene-0001.jpg"), plain["features"][5:10])
    cider = folder.read("reports/scenes_tiny.json")["metrics"]["CIDEr"]
    shown = cli("show", "reports/scenes_tiny.json").out
    assert f"CIDEr    {cider:.3f}" in shown
    assert "Build the target" not in shown


def test_its_working_folder_is_taken_over(release, folder, computed, cli):
    weights = {path: path.read_bytes() for path in Path("models").rglob("weights.safetensors")}
    predictions = {path: folder.read(path) for path in Path("reports").glob("*/predictions.json")}
    assert "deleted  " not in cli("clean", "--delete").out
    for model in MODELS[release]:
        build(model=model)
    if release == FIRST:
        build(model="unmasked")
    else:
        build("compare")
    assert computed == []
    assert all(path.read_bytes() == content for path, content in weights.items())
    assert {path: folder.read(path) for path in predictions} == predictions


@pytest.mark.parametrize("release", [SECOND])
def test_its_store_and_models_alone_spare_the_extraction_and_the_training(folder, computed):
    shutil.rmtree("work")
    folder.set(models={"tiny": {"decode": {"beam": 2}}})
    build()
    assert computed == []


@pytest.mark.parametrize(("release", "step"), [(FIRST, 30), (SECOND, 32)])
def test_its_stopped_run_is_finished(folder, step, logs):
    build("model", model="half")
    assert f"going on from step {step}, in epoch 6" in logs.text
    found = [epoch["loss"] for epoch in folder.read("models/scenes_half/history.json")]
    expected = [epoch["loss"] for epoch in folder.read("expected.json")["half"]]
    assert found[:5] == expected[:5]
    # Another kind of processor draws other dropout masks.
    assert found == pytest.approx(expected, rel=0.03)


def rows_of(out):
    with open(out, encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file) if out.endswith("csv") else map(json.loads, file)
        return [(row["image"], row["caption"]) for row in rows]


@pytest.mark.parametrize("release", [SECOND])
@pytest.mark.parametrize(
    ("model", "out"), [("tiny", "captions-out.csv"), ("consensus", "captions-out.jsonl")]
)
def test_its_caption_files_are_continued(folder, cli, model, out):
    before = rows_of(out)
    photos = [f"source/images/scene-000{number}.jpg" for number in range(6)]
    result = cli("caption", f"models/scenes_{model}", *photos, "--out", out)
    assert result.code == 0
    assert "4 of 6 photos are in" in result.err
    assert rows_of(out)[:4] == before
    assert [image for image, _ in rows_of(out)] == photos


@pytest.mark.parametrize("release", [SECOND])
@pytest.mark.parametrize("out", ["captions-out.csv", "captions-out.jsonl"])
def test_a_correction_in_its_caption_files_stays_until_overwrite_is_asked_for(folder, cli, out):
    (photo, caption), *_ = rows_of(out)
    Path(out).write_bytes(Path(out).read_bytes().replace(caption.encode(), b"corrected", 1))
    command = ["caption", "models/scenes_tiny", photo, "--out", out]
    cli(*command)
    assert "--overwrite" in cli(*command, "--sentence").err
    assert dict(rows_of(out))[photo] == "corrected"
    cli(*command, "--sentence", "--overwrite")
    assert dict(rows_of(out))[photo] == "A top the top the top the bottom."
    assert len(rows_of(out)) == 4


def whole_rows_of(out):
    """With all their cells, but for empty ones and the stamp."""
    with open(out, encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file) if out.endswith("csv") else map(json.loads, file))
    return [{key: cell for key, cell in row.items() if cell and key != "stamp"} for row in rows]


@pytest.mark.parametrize("release", [SECOND])
@pytest.mark.parametrize("version", ["2651fab", "d35ee0b"])
def test_caption_files_with_fewer_columns_go_on_where_they_were_cut_off(folder, cli, version):
    with tarfile.open(ROOT / "tests/fixtures/caption-files.tar.xz") as archive:
        archive.extractall(filter="data")
    photos = [f"source/images/scene-000{number}.jpg" for number in range(5)]
    for model, name, options in [
        ("tiny", "plain.csv", []),
        ("consensus", "consensus.csv", []),
        ("tiny", "sentence.csv", ["--sentence", "--beam", 2]),
        ("tiny", "top.jsonl", ["--top", 2]),
    ]:
        out = f"{version}-{name}"
        before = whole_rows_of(out)
        Path(out).write_bytes(Path(out).read_bytes()[:-20])
        command = ["caption", f"models/scenes_{model}", *photos, "--out", out, *options]
        assert cli(*command).err.splitlines()[1] == f"3 of 5 photos are in {out} already"
        after = whole_rows_of(out)
        assert after[:3] == before[:3]
        assert after[3]["caption"] == before[3]["caption"]
        assert [row["image"] for row in after] == photos
        assert "confidence" in Path(out).read_text()
        assert cli(*command).err == f"5 of 5 photos are in {out} already\n"


def test_the_m2_of_2651fab_is_found_under_the_name_m2_frcnn():
    """These are the keys that 2651fab gave the jobs of models/coco_m2."""
    job = Plan(Catalog()).job("model", {"dataset": "coco", "model": "m2-frcnn"})
    keys = {earlier.rule: earlier.key for earlier in job.upstream}
    assert keys["store"] == "66f2306b4442c2a1"
    assert keys["train"] == "82720c0113f08da4"
    assert keys["scst"] == "6aebac41c6c770da"


def test_the_frozen_defaults_stay_as_they_are_and_cover_every_setting():
    """Only add to the table, and then put its new digest here."""
    assert digest(FROZEN_DEFAULTS) == "d06431dd7e4f7fdd"
    fields = [*Model.model_fields.values(), *Extractor.model_fields.values()]
    sections = {Extractor, *(s for field in fields for s in sections_in(field.annotation))}
    keyed = {
        section.__name__: {key for key, field in section.model_fields.items() if not field.exclude}
        for section in sections
        if section.__name__ != "Download"
    }
    assert keyed.items() <= {name: set(keys) for name, keys in FROZEN_DEFAULTS.items()}.items()


def test_migrations_run_in_order_from_the_stored_format():
    steps = [lambda old: old | {"seen": [2]}, lambda old: old | {"seen": [*old["seen"], 3]}]
    kind = Format("things", steps)
    assert kind.upgrade({"format": 1}, Path("x")) == {"format": 3, "seen": [2, 3]}
    assert kind.upgrade({"format": 2, "seen": []}, Path("x")) == {"format": 3, "seen": [3]}
    with pytest.raises(ShowtellError, match=r"format 4, .* up to format 3"):
        kind.upgrade({"format": 4}, Path("x"))
