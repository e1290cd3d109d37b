"""Copies, groups and folds, from the settings to the reports."""

import csv
import json
import re
import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest
from support import build
from test_experiments import folder, table  # noqa: F401

from showtell.model_folder.neighbours import Neighbours

# ruff: noqa: F811

PHOTOS = Path("source/images")


def read(path):
    return json.loads(Path(path).read_text())


def splits(dataset="scenes"):
    return {item["name"]: item["split"] for item in read(f"work/{dataset}/captions.json")["images"]}


def give_each_four_photos_a_patient():
    """In place of their splits."""
    with open("captions.csv", newline="") as file:
        _, *rows = csv.reader(file)
    rows = [(name, caption, f"p{int(name[6:10]) // 4}") for name, caption, _ in rows]
    with open("captions.csv", "w", newline="") as file:
        csv.writer(file).writerows([("image", "caption", "patient_id"), *rows])


def test_a_photo_that_becomes_a_copy_leaves_training_and_comes_back(folder):
    original = (PHOTOS / "scene-0000.jpg").read_bytes()
    shutil.copy(PHOTOS / "scene-0009.jpg", PHOTOS / "scene-0000.jpg")  # test over train
    assert "captions" in build()
    assert "scene-0000.jpg" not in splits()
    report = read("reports/scenes_tiny.json")
    assert (report["images"], report["diagnostics"]["copies_left_out"]) == (4, 1)
    assert any("scene-0000.jpg" in warning for warning in report["warnings"])

    (PHOTOS / "scene-0000.jpg").write_bytes(original)
    build("captions", model=None)
    assert splits()["scene-0000.jpg"] == "train"


def test_identical_imported_features_are_neither_trained_on_nor_indexed(folder, monkeypatch):
    from showtell.training import phases

    Path("rows").mkdir()
    for number in range(40):
        seed = 9 if number in (0, 1) else number  # two training images, and a test image
        np.save(f"rows/scene-{number:04}.npy", np.random.default_rng(seed).normal(size=(3, 8)))
    models = {"tiny": {"extractor": "mine"}, "nearest": {"extractor": "mine"}}
    folder.set(extractors={"mine": {"from": "rows"}}, models=models)
    trained = []
    cross_entropy = phases.cross_entropy

    def watched(net, card, corpus, store):
        trained.extend(corpus.images)
        return cross_entropy(net, card, corpus, store)

    monkeypatch.setattr(phases, "cross_entropy", watched)
    for model in models:
        build(model=model)
        assert read(f"reports/scenes_{model}.json")["diagnostics"]["copies_left_out"] == 2
    assert trained == [name for name, split in splits().items() if split == "train"][2:]
    (index,) = filter(Path.is_dir, Path("work/scenes/neighbours").iterdir())
    assert len(Neighbours.read(index).captions) == 30


def test_keep_together_deals_the_splits_anew(folder):
    give_each_four_photos_a_patient()
    build("captions", model=None)
    together = [*splits().values()]
    assert all(len(set(together[n : n + 4])) == 1 for n in range(0, 40, 4))
    folder.set(datasets={"scenes": {"keep_together": None}})
    assert build("captions", model=None) == ["captions"]
    assert [*splits().values()] != together


def test_folds_share_one_extraction_and_give_a_mean_and_a_deviation(folder, computed):
    give_each_four_photos_a_patient()
    folder.set(
        datasets={"scenes": {"folds": 2, "groups": "patient_id"}},
        models={"nearest": {"extractor": "tiny"}},
        compare={"crossed": {"dataset": "scenes", "models": ["tiny", "nearest"], "folds": True}},
    )
    ran = build("compare", comparison="crossed")
    assert computed == ["xe", "xe"]
    assert not {"crop", "extract_grid", "store"} & set(ran)
    assert build("compare", comparison="crossed") == []

    folds = ["scenes-fold1", "scenes-fold2"]
    tested = [name for fold in folds for name, split in splits(fold).items() if split == "test"]
    assert sorted(tested) == sorted(photo.name for photo in PHOTOS.iterdir())
    for fold in folds:
        dealt = [*splits(fold).values()]
        assert all(len(set(dealt[n : n + 4])) == 1 for n in range(0, 40, 4))
    for row in table("crossed"):
        scores = [read(f"reports/{fold}_{row['model']}.json")["metrics"]["CIDEr"] for fold in folds]
        assert float(row["CIDEr"]) == pytest.approx(statistics.mean(scores))
        assert float(row["CIDEr_sd"]) == pytest.approx(statistics.stdev(scores))
        assert (row["folds"], row["counted_from"]) == ("2", "photo")
    assert "deviation over 2 folds" in Path("reports/crossed.tex").read_text()
    assert Path("reports/crossed.html").read_text().count("<small>4 images</small>") == 10
    links = set(re.findall(r'href="(scenes[^"]+)"', Path("reports/crossed.html").read_text()))
    assert links == {f"{fold}_{model}.html" for fold in folds for model in ("tiny", "nearest")}
    assert all(Path("reports", link).exists() for link in links)
