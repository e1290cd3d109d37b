import json
import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import work

from showtell import ShowtellError
from showtell.config.catalog import Catalog
from showtell.config.data import Dataset
from showtell.datasets.manifest import build_manifest, hashed_split, locate_photos
from showtell.datasets.names import Finder, list_photos
from showtell.stages import import_features


def manifest(names, photos=(), **settings):
    for photo in photos:
        Path("p", photo).parent.mkdir(parents=True, exist_ok=True)
        Path("p", photo).write_text(photo)
    Path("c.json").write_text(json.dumps([{"image": name, "caption": "x"} for name in names]))
    return build_manifest(
        "set", Dataset(**{"captions": "c.json", "images": ["p"] * bool(photos)} | settings)
    )


@pytest.mark.parametrize(
    ("written", "photo"),
    [
        ("a.jpg", "deep/er/a.jpg"),
        ("a.jpg", "A.JPG"),
        ("C:\\Users\\me\\p\\sub\\a b.jpg", "sub/a b.jpg"),
        ("1000_abc", "1000_abc.jpg"),
        (42, "COCO_val2014_000000000042.jpg"),
        ("\u00e9.jpg", "e\u0301.jpg"),
    ],
)
def test_a_caption_finds_its_photo(written, photo):
    clutter = [".DS_Store", "._a.jpg", "__MACOSX/a.jpg", "explanation.txt", "other.jpg"]
    assert list(manifest([written], [photo, *clutter]).paths.values()) == [f"p/{photo}"]


def test_one_name_in_two_folders_is_never_confused():
    photos = ["cats/1.jpg", "dogs/1.jpg"]
    assert manifest(photos, photos).paths == {name: f"p/{name}" for name in photos}
    assert manifest(["birds/1.jpg"], photos).paths == {}
    with pytest.raises(ShowtellError, match=r"could be cats/1\.jpg, dogs/1\.jpg"):
        manifest(["1.jpg"], photos).check()
    both = manifest(photos, images=["p/cats", "p/dogs"])
    assert sorted(both.paths.values()) == [f"p/{name}" for name in photos]
    assert manifest(["birds/1.jpg", "dogs/1.jpg"], images="p/dogs").records.problems


folders = st.lists(st.sampled_from(["a", "A", "b"]), max_size=3)
files = st.sampled_from(["1", "1.jpg", "1.JPG", "01.jpg", "1.png", "2.jpg"])
paths = st.builds(lambda above, file: "/".join([*above, file]), folders, files)


@settings(max_examples=300)
@given(st.lists(paths, max_size=12, unique=True), paths)
def test_the_finder_agrees_with_comparing_every_name(names, wanted):
    def shared(name):
        """How many folders the two have in common, or -1 if they cannot be one photo."""
        (*ours, one), (*theirs, other) = wanted.lower().split("/"), name.lower().split("/")
        both_files = "." in one and "." in other
        same = one == other if both_files else int(Path(one).stem) == int(Path(other).stem)
        pairs = [a == b for a, b in zip(ours[::-1], theirs[::-1], strict=False)]
        return len(pairs) if same and all(pairs) else -1

    most = max([0, *map(shared, names)])
    expected = [wanted] if wanted in names else [name for name in names if shared(name) == most]
    assert Finder(names).find(wanted) == expected


def test_an_unreadable_folder_is_named(monkeypatch):
    def scandir(path, real=os.scandir):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)  # permissions would not stop root
    said = ["p/locked: this folder cannot be read (Permission denied)"]
    assert manifest(["a.jpg"], ["a.jpg", "locked/b.jpg"]).records.warnings == said
    assert build_manifest("set", Dataset(images="p")).records.problems == said


def test_links_are_followed_but_never_round_a_loop():
    manifest([], ["a/1.jpg", "b/2.jpg", "../outside/3.jpg"])
    for link, target in {"a/b": "../b", "b/a": "../a", "up": "..", "c": "../outside"}.items():
        Path("p", link).symlink_to(target)
    assert sorted(list_photos(["p"])) == ["a/1.jpg", "a/b/2.jpg", "b/2.jpg", "b/a/1.jpg", "c/3.jpg"]


def test_a_data_set_names_its_columns_and_encoding():
    text = "plik,opis,uwagi,część\na.jpg,żółty tramwaj,do poprawki,test\n"
    Path("c.csv").write_text(text, "cp1250")
    columns = {"image": "plik", "caption": "opis", "split": "część"}
    mine = {"captions": "c.csv", "columns": columns, "encoding": "cp1250"}
    found = build_manifest("mine", Catalog({"datasets": {"mine": mine}}).dataset("mine"))
    assert [(i.name, i.split, i.captions) for i in found.items] == [
        ("a.jpg", "test", ["żółty tramwaj"])
    ]
    assert found.records.warnings + found.records.problems == []


def test_the_hashed_split_is_80_10_10_and_never_changes():
    counts = Counter(hashed_split(f"{i}.jpg") for i in range(10_000))
    assert [counts[s] for s in ("train", "val", "test")] == pytest.approx(
        [8000, 1000, 1000], abs=100
    )
    # sha256sum's first 16 digits for these names, modulo 10
    assert [hashed_split(name) for name in ("a.jpg", "f.jpg", "k.jpg")] == [
        "train",
        "train",
        "train",
    ]


def test_split_lists():
    for split, text in {
        "train": "\ufeffa.jpg\r\n\r\nb\r\n",
        "val": "c.jpg",
        "test": "d.jpg",
    }.items():
        Path(split).write_text(text)
    names, lists = [f"{c}.jpg" for c in "abcde"], {s: s for s in ("train", "val", "test")}
    found = manifest(names, splits=lists)
    assert (found.sizes(), found.left_out) == ({"train": 2, "val": 1, "test": 1}, 1)
    with pytest.raises(ShowtellError, match="the val split is empty"):
        manifest(names, splits=lists | {"val": None}).check(splits=True)
    Path("test").write_text("a.jpg\nz.jpg")
    with pytest.raises(
        ShowtellError, match=r"(?s)a\.jpg is in both train and test.*line 2: 'z\.jpg'"
    ):
        manifest(names, splits=lists).check()


def test_ids_are_cocos_and_never_karpathys_row_numbers():
    sentences = [{"raw": "x"}]
    images = [
        {"filepath": "val2014", "filename": "a.jpg", "imgid": 0, "cocoid": 42, "split": "restval"},
        {"filename": "b.jpg", "imgid": 1, "split": "test"},
    ]
    Path("k.json").write_text(
        json.dumps({"images": [i | {"sentences": sentences} for i in images]})
    )
    items = build_manifest("set", Dataset(captions="k.json")).items
    assert [(i.name, i.id, i.split) for i in items] == [
        ("b.jpg", "b.jpg", "test"),
        ("val2014/a.jpg", 42, "train"),
    ]


def test_a_set_without_captions_is_all_test_and_keeps_cocos_ids():
    assert [(i.id, i.split) for i in manifest([], ["x.jpg"], captions=[]).items] == [
        ("x.jpg", "test")
    ]
    Path("info.json").write_text(json.dumps({"images": [{"id": 7, "file_name": "x.jpg"}]}))
    assert [(i.id, i.split) for i in manifest([], ["x.jpg"], captions="info.json").items] == [
        (7, "test")
    ]


def test_flickr8k_as_published_works_untouched(data):
    found = build_manifest("flickr8k", Dataset(root=str(data / "flickr8k")))
    locate_photos(found, Dataset(root=str(data / "flickr8k")), [])
    found.check(splits=True)
    assert found.sizes() == {"train": 6000, "val": 1000, "test": 1000}
    assert (len(found.paths), found.left_out) == (8000, 92)
    karpathy = build_manifest("set", Dataset(captions=str(data / "flickr8k/karpathy_subset.json")))
    ours = {item.name: (item.split, item.captions) for item in found.items}
    assert [i.name for i in karpathy.items if ours[i.name] != (i.split, i.captions)] == []


def test_real_coco_files(data):
    files = [str(path) for path in sorted((data / "coco-mini/annotations").glob("captions_*"))]
    assert (
        len(build_manifest("set", Dataset(captions=files, images=str(data / "coco-mini"))).paths)
        == 100
    )
    items = build_manifest(
        "set", Dataset(captions=str(data / "coco-text/captions_val2017.json"))
    ).items
    assert (len(items), sum(len(item.captions) for item in items)) == (5000, 25_014)


def test_a_set_based_on_a_built_in_one_reads_that_ones_captions():
    for name in ("coco", "flickr30k"):  # Karpathy's archive holds both
        Path(f"dataset_{name}.json").write_text(json.dumps({f"{name}.jpg": ["x"]}))
    mine = Catalog({"datasets": {"mine": {"base": "flickr30k", "root": "."}}}).dataset("mine")
    assert [item.name for item in build_manifest("mine", mine).items] == ["flickr30k.jpg"]


def test_a_number_that_is_one_images_id_and_anothers_name_is_refused():
    images = [{"id": 3 - n, "file_name": f"{n}.jpg"} for n in (1, 2)]
    captions = [{"image_id": n, "caption": "x"} for n in (1, 2)]
    Path("c.json").write_text(json.dumps({"images": images, "annotations": captions}))
    Path("test.txt").write_text("1")
    with pytest.raises(ShowtellError, match=r"'1' could be 1\.jpg.*2\.jpg"):
        build_manifest("set", Dataset(captions="c.json", splits={"test": "test.txt"})).check()
    for n in (1, 2):
        np.save(f"{n}.npy", np.full((1, 2), n))
    with pytest.raises(ShowtellError, match=r"'1' could be 1\.jpg.*2\.jpg"):
        import_features.run(work(), "set", "x", ["."], Dataset(captions="c.json"), [], Path("out"))
