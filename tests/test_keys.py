"""Every setting that can change a result outdates it."""

import json
import shutil
from contextlib import chdir, suppress
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
from PIL import Image
from support import Workspace, build

from showtell import ShowtellError
from showtell.config.catalog import Catalog
from showtell.config.comparison import Comparison, nested
from showtell.config.data import Dataset, Extractor
from showtell.config.layers import merge
from showtell.config.model import Model
from showtell.config.section import sections_in
from showtell.planning.plan import Plan

pytestmark = pytest.mark.usefixtures("no_java")


def leaves(section, above=""):
    """The dotted key and the field of each setting."""
    for name, field in section.model_fields.items():
        key = above + (field.alias or name)
        inner = list(sections_in(field.annotation))
        if inner and get_origin(field.annotation) is not dict:
            for each in inner:
                yield from leaves(each, f"{key}.")
        else:
            yield key, field


def choices(annotation):
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    else:
        for inner in get_args(annotation):
            yield from choices(inner)


# Models and extractors reach their stages only through keys, so it is enough that a key changes.

VALUES = [0.25, 2, 8, 64, 300, True, False, "other", "b.py:B", ["m2", "m2-seed1"], {"width": 2}]
NAMES = {"extractor": "vgg19", "decode.constraints.detector": "detr", "dataset": "flickr8k"}
NAMES |= {"seeds": [1, 2], "vary": {"train.rate": [0.1, 0.2]}, "train.no_repeat": 3}
FULL = {"decode": {"consensus": 8, "constraints": {"detector": "frcnn"}}}
ENTRIES = {
    "models": [
        {"base": "m2-small", "extractor": "frcnn", "network": {"rows": 9}} | FULL,
        {"base": "hard-small", "extractor": "frcnn"},
        {"base": "m2-small", "network": {"source": "a.py:A"}},
        {"base": "nearest"},
        {"pretrained": "some/model", "temperature": 1},
        {"predictions": "theirs.json"},
        {"weights": "given", "extractor": "frcnn"},
        {"ensemble": ["m2", "m2-seed2"]},
    ],
    "extractors": [{"base": "vgg19"}, {"base": "frcnn"}, {"base": "vg"}, {"from": "features.h5"}],
    "compare": [{"dataset": "demo", "models": ["m2-small"]}],
}
SECTIONS = {"models": Model, "extractors": Extractor, "compare": Comparison}
CHANGE_NO_RESULT = {
    "network.kind",  # another kind is another set of settings, each of which is tried
    "train.processes",  # these share the same steps
    "scst.processes",
    "python",  # which interpreter runs the same detector
    "try_first",  # whether a detector is checked before it runs
    "downloads",  # where the same files come from
}


def catalog_with(kind, entry):
    settings = {
        "datasets": {"demo": {"folds": 2}},
        "models": {"reader": {"base": "m2-small", "extractor": "tried"}},
        "extractors": {"tried": {"base": "vgg19"}},
    }
    settings[kind] = settings.get(kind, {}) | {"tried": entry}
    return Catalog(settings)


def key_of(kind, catalog):
    if kind == "compare":
        return Plan(catalog).job("compare", {"comparison": "tried"}).key
    model = "tried" if kind == "models" else "reader"
    return Plan(catalog).job("score", {"dataset": "demo", "model": model}).key


def edit(kind, key, field, catalogs):
    """The first of these catalogs whose entry accepts another value, and the edited one."""
    values = [NAMES[key]] if key in NAMES else [*choices(field.annotation), *VALUES]
    for entry, catalog in zip(ENTRIES[kind], catalogs, strict=True):
        find = {"models": catalog.model, "extractors": catalog.extractor}
        before = find.get(kind, catalog.comparison)("tried")
        for value in values:
            change = nested({key: value})
            with suppress(ValueError):  # of pydantic, or ours
                after = SECTIONS[kind](**merge(before.model_dump(exclude_unset=True), change))
                if after.model_dump() != before.model_dump():
                    return catalog, catalog_with(kind, merge(entry, change))
    pytest.fail(f"no entry accepts another {key}; add one")


@pytest.mark.parametrize("kind", SECTIONS)
def test_each_setting_of_a_model_extractor_or_comparison_is_in_its_reports_key(kind):
    catalogs = [catalog_with(kind, entry) for entry in ENTRIES[kind]]
    outside = []
    for key, field in dict(leaves(SECTIONS[kind])).items():
        if key not in CHANGE_NO_RESULT:
            before, after = edit(kind, key, field, catalogs)
            if key_of(kind, before) == key_of(kind, after):
                outside.append(key)
    assert outside == []


# Some stages get all of a data set's settings, so its results are compared with a clean build's.

START = {
    "images": "photos",
    "captions": "captions.csv",
    "columns": {"image": "image", "caption": "caption"},
    "groups": "groups.csv",
    "metrics": ["bleu"],
}
EDITS = {
    "images": {"images": "."},
    "captions": {"captions": "fewer.csv"},
    "columns.image": {"columns": {"image": "twin"}, "groups": "kind"},
    "columns.caption": {"columns": {"caption": "second"}},
    "columns.split": {"columns": {"split": "lot"}},
    "columns.fold": {"columns": {"fold": "third"}, "folds": 3, "fold": 1},
    "encoding": {"encoding": "cp1250"},
    "splits.train": {"splits": {"train": "0.txt", "val": "1.txt", "test": "2.txt"}},
    "splits.val": {"splits": {"train": "0.txt", "val": "2.txt", "test": "1.txt"}},
    "splits.test": {"splits": {"test": "1.txt"}},
    "keep_together": {"keep_together": "ward"},
    "near_copies": {"near_copies": False},
    "audit_extractor": {"audit_extractor": "resnet18"},
    "folds": {"folds": 4, "fold": 1},
    "fold": {"folds": 4, "fold": 2},
    "root": {"root": "photos"},
    "layout": {"layout": "coco"},
    "train_on": {"train_on": "demo"},
    "limit": {"limit": 12},
    "language": {"language": "de"},
    "tokenized": {"tokenized": True},
    "skip_bad_images": {"skip_bad_images": True},
    "window": {"window": [0, 4095]},
    "metrics": {"metrics": ["rouge"]},
    "objects": {"metrics": ["chair"], "objects": "objects.json"},
    "groups": {"groups": "kind"},
    "shards": {"shards": 2},
    "size": {"size": 1000},
    "downloads": {"downloads": {"more": {"note": "Ask for it."}}},
    "photo_urls": {"photo_urls": True},
    "scenes": {"scenes": 10},
}


def write_data():
    Path("photos").mkdir()
    names = [f"photo{number}.png" for number in range(60)]
    rows = ["image,twin,caption,second,lot,third,ward,kind"]
    for number, name in enumerate(names):
        Image.new("RGB", (4, 4), (number, 0, 0)).save(f"photos/{name}")
        part = ["train", "val", "test"][number % 3]
        texts = f"a dog sits by tree {number},one cat runs to house {number}"
        labels = f"{part},{number % 3},ward{number // 2},kind{number % 2}"
        rows.append(f"{name},{names[number - 1]},{texts},{labels}")
    Path("captions.csv").write_text("\n".join(rows))
    Path("fewer.csv").write_text("\n".join(rows[:-9]))
    for third in range(3):
        Path(f"{third}.txt").write_text("\n".join(names[third::3]))
    groups = ["image,group", *(f"{name},Łódź" for name in names)]
    Path("groups.csv").write_text("\n".join(groups), "cp1250")
    Path("objects.json").write_text(json.dumps({name: ["cat"] for name in names}))


def outcome(folder, settings):
    folder.settings = {}
    folder.set(datasets={"set": settings}, models={"theirs": {"predictions": "theirs.json"}})
    build("captions", dataset="set", model=None)
    images = folder.read("work/set/captions.json")["images"]
    rows = [{"image_id": image["name"], "caption": "a dog sits"} for image in images]
    Path("theirs.json").write_text(json.dumps(rows))
    build(dataset="set", model="theirs")
    return images, folder.read("reports/set_theirs.json")


def test_the_edits_cover_every_setting_of_a_data_set():
    assert {*EDITS, "judge", "val2017"} == {key for key, _ in leaves(Dataset)}


@pytest.mark.parametrize("setting", ["judge", "val2017"])
def test_a_setting_that_needs_weights_is_in_its_reports_key(setting):
    def key(value):
        catalog = Catalog({"datasets": {"coco": {"metrics": "clipscore", setting: value}}})
        return Plan(catalog).job("score", {"dataset": "coco", "model": "m2-frcnn"}).key

    assert key("some/thing") != key("another/thing")


@pytest.mark.slow
def test_after_each_edit_of_a_data_set_its_report_is_a_clean_builds(tmp_path):
    edited = Workspace(tmp_path / "edited")
    clean = Workspace(tmp_path / "clean")
    for folder in (edited, clean):
        with chdir(folder.path):
            write_data()
    stale = []
    for key, change in EDITS.items():
        after = merge(START, change)
        # All of the edit but this setting is there before, as far as that is valid.
        before = merge(START, {name: change[name] for name in change if name != key.split(".")[0]})
        with chdir(edited.path):
            try:
                outcome(edited, before)
            except ShowtellError:
                outcome(edited, START)
            found = outcome(edited, after)
        for made in ("work", "reports", ".snakemake"):
            shutil.rmtree(clean / made, ignore_errors=True)
        with chdir(clean.path):
            if found != outcome(clean, after):
                stale.append(key)
    assert stale == []


def test_an_encoding_that_is_added_mends_the_groups_letters(tmp_path):
    folder = Workspace(tmp_path)
    write_data()
    assert "Łódź" not in outcome(folder, START)[1]["groups"]
    assert list(outcome(folder, START | {"encoding": "cp1250"})[1]["groups"]) == ["Łódź"]
