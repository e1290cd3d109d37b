import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import work

from showtell import ShowtellError
from showtell.config.catalog import Catalog
from showtell.config.data import Dataset
from showtell.datasets.manifest import build_manifest, hashed_split, locate_photos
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
