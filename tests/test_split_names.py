"""Splits that a data set states by name or in a column, and other columns that callers ask for."""

import json
from pathlib import Path

import pytest

from showtell import ShowtellError
from showtell.config.data import Dataset
from showtell.datasets.captions import read_captions
from showtell.datasets.columns import Request
from showtell.datasets.manifest import build_manifest, hashed_split

SPLITS = ("train", "val", "test")


def write(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return str(path)


def caption_file(path, names):
    return write(path, "image,caption\n" + "".join(f"{name},a grey boat\n" for name in names))


def caption_files(paths):
    """File n has the images n-0.jpg to n-19.jpg."""
    return [caption_file(p, [f"{n}-{i}.jpg" for i in range(20)]) for n, p in enumerate(paths)]


def splits_of(captions, **settings):
    manifest = build_manifest("set", Dataset(captions=captions, **settings))
    manifest.check()
    return {item.name: item.split for item in manifest.items}


@pytest.mark.parametrize(
    "paths",
    [
        "train_captions.csv valid_captions.csv test_captions.csv",
        "birds_train.csv birds_val.csv birds_test.csv",
        "Birds.trainImages.txt Birds.devImages.txt Birds.testImages.txt",
        "captions_train2014.csv captions_val2014.csv captions_test2015.csv",
        "train/boats/captions.txt validation/boats/captions.txt test/boats/captions.txt",
        "train/boats/traindata.csv validation/boats/valdata.csv test/boats/testdata.csv",
        "train/train.csv val/train.csv test/train.csv",
        "train/captions.csv train/val.csv test/captions.csv",
        "me/test/train.csv me/test/val.csv me/test/test.csv",
    ],
)
def test_caption_files_state_splits_by_name(paths):
    expected = {f"{n}-{i}.jpg": split for n, split in enumerate(SPLITS) for i in range(20)}
    assert splits_of(caption_files(paths.split())) == expected


def test_a_split_that_no_name_gives_is_taken_from_train():
    splits = splits_of(caption_files(["birds_trainval.csv", "birds_test.csv"]))
    assert {split for name, split in splits.items() if name[0] == "0"} == {"train", "val"}
    assert {split for name, split in splits.items() if name[0] == "1"} == {"test"}


@pytest.mark.parametrize("pattern", ["{}/{}.jpg", "a/{}_images/train/{}.jpg", "birds_{}_{}.jpg"])
@pytest.mark.parametrize("layout", ["table", "table and photos", "text files"])
def test_photos_state_splits_by_folder_or_name(pattern, layout):
    expected = {pattern.format(split, n): split for split in SPLITS for n in range(9)}
    for name in expected:
        write(f"test/{name}")
        write(f"test/{name}.txt", "a grey boat")
    captions = "test" if layout == "text files" else caption_file("test/metadata.csv", expected)
    assert splits_of(captions, images=[] if layout == "table" else ["test"]) == expected


def test_folders_under_images_state_splits():
    expected = {f"{n}-{i}.jpg": split for n, split in enumerate(SPLITS) for i in range(9)}
    for name, split in expected.items():
        write(f"{split}/{name}")
    assert splits_of(caption_file("all.csv", expected), images=SPLITS) == expected


@pytest.mark.parametrize(
    "paths",
    [
        "contest.csv restrain.csv interval.csv",
        "train.csv bus.csv",
        "train/captions.csv bus/captions.csv",
        "me/test/a.csv me/test/b.csv",
        "test_a.csv test_b.csv",
        "test.csv",
    ],
)
def test_innocent_file_names_are_no_splits(paths):
    splits = splits_of(caption_files(paths.split()))
    assert splits == {name: hashed_split(name) for name in splits}


@pytest.mark.parametrize(
    "folders", ["train bus", "steam_train test_tubes bus", "/me/test/a /me/test/b"]
)
def test_innocent_photo_folders_are_no_splits(folders):
    names = [f"{folder}/{n}.jpg" for folder in folders.split() for n in ("test", *range(20))]
    assert splits_of(caption_file("all.csv", names)) == {n: hashed_split(n) for n in names}


def test_folders_above_the_working_folder_are_no_splits(monkeypatch):
    files = caption_files([Path("test/work/a.csv").absolute(), Path("data/b.csv").absolute()])
    monkeypatch.chdir("test/work")
    splits = splits_of(files)
    assert splits == {name: hashed_split(name) for name in splits}


@pytest.mark.parametrize(
    "paths",
    [
        "train.csv test.csv more.csv",
        "birds.csv birds_test.csv",
        "birds_train.csv gulls_test.csv",
        "train.csv eval.csv",
    ],
)
def test_file_names_that_only_hint_are_refused_until_the_splits_are_stated(paths):
    files = caption_files(paths.split())
    with pytest.raises(ShowtellError, match=r"\.csv: such a name hints at a split.*`splits:`"):
        splits_of(files)
    assert splits_of(files, splits={"test": write("list", "1-0.jpg")}) == {"1-0.jpg": "test"}


@pytest.mark.parametrize("folders", ["train test more", "train holdout", "a_train b_test"])
def test_photo_folders_that_only_hint_are_refused(folders):
    with pytest.raises(ShowtellError, match="hints at a split"):
        splits_of(caption_file("all.csv", [f"{folder}/1.jpg" for folder in folders.split()]))


def test_an_image_in_the_files_of_two_splits_is_refused():
    files = [caption_file(f"{split}.csv", ["a.jpg", f"{split}1.jpg"]) for split in SPLITS]
    with pytest.raises(ShowtellError, match=r"a\.jpg is in both train \(train\.csv\) and val"):
        splits_of(files)


def split_column(*splits):
    rows = "".join(f"{n}.jpg,a grey boat,{split}\n" for n, split in enumerate(splits))
    return write("all.csv", f"image,caption,split\n{rows}")


def test_other_splits_are_left_out_with_a_warning(cli):
    file = split_column("train", "validate", "test", "qual_dev")
    assert splits_of(file) == {"0.jpg": "train", "1.jpg": "val", "2.jpg": "test"}
    assert "are left out: 'qual_dev' (1)" in cli("check", file).err


def test_lists_override_a_column_that_would_be_refused():
    file = split_column("a", "b")
    with pytest.raises(ShowtellError, match="no image's split is train, val or test; they are 'a'"):
        splits_of(file)
    write(file, Path(file).read_text() + "0.jpg,a red boat,test\n")
    assert splits_of(file, splits={"val": write("list", "0.jpg")}) == {"0.jpg": "val"}


WANTED = Request(extra=frozenset({"patient_id", "fold"}))
IMAGE = {"id": 1, "file_name": "a.jpg", "Patient ID": 7}
NOTES = [{"image_id": 1, "caption": "a clear lung", "fold": fold} for fold in (1, 1, 2)]


@pytest.mark.parametrize(
    "content",
    [
        "image,caption,Patient ID,fold,fold2\na.jpg,x,7,1,5\na.jpg,y,,1,5\na.jpg,z,7.0,2,5\n",
        json.dumps({"images": [IMAGE], "annotations": NOTES}),
        json.dumps({"images": [IMAGE | {"fold": [1, 2], "sentences": [{"raw": "a clear lung"}]}]}),
    ],
)
def test_extra_columns_come_with_each_image(content):
    entry = read_captions([write("file", content)], WANTED).images["a.jpg"]
    assert entry.extra == {"Patient ID": ("7",), "fold": ("1", "2")}


@pytest.mark.parametrize(
    ("header", "row", "image"),
    [
        ("patient_id,uid,report", "p10,u20,a clear lung", "u20"),
        ("image,patient_id,report", "a.jpg,Jo Doe,a clear lung", "a.jpg"),
        ("patient_id,report", "p10,a clear lung", "p10"),
    ],
)
def test_an_extra_column_names_the_images_only_if_nothing_else_can(header, row, image):
    records = read_captions([write("file", f"{header}\n{row}\n")], WANTED)
    assert [record[:2] for record in records.captions] == [(image, "a clear lung")]
