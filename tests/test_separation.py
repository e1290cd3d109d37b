"""Copies, groups and folds: nothing that is scored is trained on."""

import json
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from test_caption_files import delimited, parquet
from test_real_shapes import photo

from showtell import ShowtellError
from showtell.config.catalog import Catalog
from showtell.config.data import Dataset
from showtell.datasets.separation import (
    Image,
    deal_folds,
    deal_splits,
    hashed_split,
    splits_of_fold,
)
from showtell.metrics.folds import over_folds
from showtell.metrics.statistic import Statistic, mean_counts, mean_of
from showtell.stages.manifest import captions


def planted(seed):
    """Images of which some are copies and some share a patient."""
    chance = random.Random(seed)

    def photos():
        return tuple(f"photo {chance.randrange(400)}" for _ in range(chance.choice([1, 1, 2])))

    return [
        Image(f"{n}.jpg", photos(), [f"patient {chance.randrange(25)}"])
        if chance.random() < 0.5
        else Image(f"{n}.jpg", photos())
        for n in range(chance.randint(30, 100))
    ]


def assert_together(images, places):
    for a in images:
        for b in images:
            if {*a.digests} & {*b.digests} or (a.groups and a.groups == b.groups):
                assert places[a.name] == places[b.name]


@pytest.mark.parametrize("seed", range(20))
def test_copies_and_groups_share_a_split_and_a_fold_in_any_order(seed):
    images = planted(seed)
    splits = deal_splits(images)
    assert_together(images, splits)
    assert set(splits.values()) == {"train", "val", "test"}
    assert deal_splits(images[::-1]) == splits

    folds = deal_folds(images, 3)
    assert deal_folds(images[::-1], 3) == folds
    tested = Counter()
    for fold in 1, 2, 3:
        splits = splits_of_fold(images, folds, fold)
        assert_together(images, splits)
        assert set(splits.values()) == {"train", "val", "test"}
        tested.update(name for name, split in splits.items() if split == "test")
    assert tested == Counter(image.name for image in images)


def test_a_new_image_of_a_patient_moves_nobody():
    images = [Image(f"{n}.jpg", (), [f"patient {n // 2}"]) for n in range(200)]
    more = [Image(f"{n}", (), [f"patient {n}"]) for n in range(100)]
    assert deal_splits(images).items() <= deal_splits(images + more).items()


def test_folds_are_equally_large():
    images = [Image(f"{n}.jpg") for n in range(23)]
    assert sorted(Counter(deal_folds(images, 5).values()).values()) == [4, 4, 5, 5, 5]


def manifest(rows, photos=(), **settings):
    """What the pipeline writes for a table. `photos` has the content of each."""
    for name, content in dict(photos).items():
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Path("photos", name).write_text(content)
    Path("set.csv").write_text(delimited([[*rows[0]], *(row.values() for row in rows)]))
    dataset = Dataset(captions="set.csv", images="photos" if photos else [], **settings)
    captions("set", dataset, [], Path("out.json"))
    return json.loads(Path("out.json").read_text())


def splits_in(found):
    return {image["name"]: image["split"] for image in found["images"]}


def rows_of(names, **columns):
    return [
        {"image": name, "caption": "a dog"} | {key: value(n) for key, value in columns.items()}
        for n, name in enumerate(names)
    ]


NAMES = [f"{n:03}.jpg" for n in range(200)]


def test_copies_follow_their_originals_and_no_other_photo_moves():
    photos = {name: name for name in NAMES} | {f"best-of/{name}": name for name in NAMES[:50]}
    found = manifest(rows_of(photos), photos)
    assert splits_in(found) == {name: hashed_split(original) for name, original in photos.items()}
    assert found.keys() == {"images", "left_out"}


def test_given_splits_lose_only_their_training_copies():
    given = {"a": "train", "b": "train", "c": "train", "d": "train", "e": "train"}
    given |= {"f": "val", "g": "val", "h": "test", "i": "test"}
    contents = {"a": "1", "b": "1", "c": "2", "d": "3", "e": "4"}
    contents |= {"f": "2", "g": "3", "h": "3", "i": "3"}
    photos = {f"{name}.jpg": content for name, content in contents.items()}
    found = manifest(rows_of(photos, split=lambda n: [*given.values()][n]), photos)
    assert splits_in(found) == {f"{name}.jpg": given[name] for name in "abefghi"}
    assert found["training_copies"] == ["c.jpg", "d.jpg"]


def test_a_training_split_of_nothing_but_copies_is_refused():
    photos = {"a.jpg": "1", "b.jpg": "2", "c.jpg": "1"}
    with pytest.raises(ShowtellError, match="every training image is a copy"):
        manifest(rows_of(photos, split=["train", "val", "test"].__getitem__), photos)


def test_a_validation_split_that_is_taken_from_train_keeps_groups_together():
    names = [f"train/{name}" for name in NAMES] + ["test/a.jpg"]
    splits = splits_in(manifest(rows_of(names, patient_id=lambda n: n // 4)))
    assert [name for name in splits if splits[name] == "test"] == ["test/a.jpg"]
    assert "val" in splits.values()
    assert all(splits[names[n]] == splits[names[n // 4 * 4]] for n in range(200))


def test_copies_inside_parquet_stay_together(cli):
    rows = [
        {"image": {"bytes": photo((n % 20, 0, 0)), "path": name}, "text": "a dog"}
        for n, name in enumerate(NAMES)
    ]
    Path("set.parquet").write_bytes(parquet(rows))
    captions("set", Dataset(captions="set.parquet"), [], Path("out.json"))
    splits = splits_in(json.loads(Path("out.json").read_text()))
    assert all(splits[NAMES[n]] == splits[NAMES[n % 20]] for n in range(200))


@pytest.mark.parametrize(
    ("heading", "settings"),
    [("patient_id", {}), ("Study ID", {}), ("ward", {"keep_together": "ward"})],
)
def test_a_column_keeps_its_images_together_and_one_line_says_so(logs, heading, settings):
    splits = splits_in(manifest(rows_of(NAMES, **{heading: lambda n: f"p{n % 7}"}), **settings))
    assert all(splits[NAMES[n]] == splits[NAMES[n % 7]] for n in range(200))
    assert logs.text.count(f"images with the same '{heading}' stay in one split") == 1


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        ({"patient_id": lambda n: n % 7}, {"keep_together": None}),
        ({"study_id": lambda n: f"s{n}"}, {}),
        ({"patient_id": lambda n: ""}, {}),
        ({"patient_id": lambda n: f"p{n}", "study_id": lambda n: 1}, {}),
        ({"ward": lambda n: n % 7}, {}),
    ],
)
def test_without_groups_the_splits_are_by_name(columns, settings):
    found = manifest(rows_of(NAMES, **columns), **settings)
    assert splits_in(found) == {name: hashed_split(name) for name in NAMES}
    assert found.keys() == {"images", "left_out"}


def test_given_splits_that_cut_through_a_group_stay_and_are_reported(logs):
    given = ["train", "train", "train", "test", "val", "val"]
    found = manifest(rows_of(NAMES[:6], patient_id=lambda n: f"p{n // 2}", split=given.__getitem__))
    assert [*splits_in(found).values()] == given
    assert found["cut_groups"] == ["p1"]
    assert "cut through 1 of the groups in 'patient_id'" in logs.text


@pytest.mark.parametrize(
    ("heading", "settings"), [("kfold", {}), ("part", {"columns": {"fold": "part"}})]
)
def test_a_column_states_the_folds(heading, settings):
    rows = rows_of(NAMES, **{heading: lambda n: n % 11})
    splits = splits_in(manifest(rows, folds=11, fold=11, **settings))
    assert [name for name in splits if splits[name] == "test"] == NAMES[10::11]


def test_a_column_of_splits_that_is_headed_fold_states_no_folds():
    rows = rows_of(NAMES, fold=lambda n: ("train", "val", "test")[n % 3])
    assert Counter(splits_in(manifest(rows, folds=4, fold=1)).values())["test"] == 50


@pytest.mark.parametrize(
    ("columns", "settings", "cause"),
    [
        ({}, {"keep_together": "ward"}, "names 'ward', but the caption files have no such column"),
        ({"patient_id": lambda n: n % 2}, {}, "`keep_together: null`"),
        ({"fold": lambda n: n % 4}, {"folds": 5, "fold": 1}, "is 5, but 'fold' holds 4: 0, 1, 2"),
        ({}, {"folds": 5, "columns": {"fold": "part"}}, "names 'part', but"),
    ],
)
def test_groups_and_folds_that_cannot_work_are_refused(columns, settings, cause):
    with pytest.raises(ShowtellError, match=cause):
        manifest(rows_of(NAMES, **columns), **settings)


def test_check_names_the_training_copies(cli):
    Path("photos").mkdir()
    for name, colour in zip("abcd", ["red", "green", "blue", "blue"], strict=True):
        Path(f"photos/{name}.png").write_bytes(photo(colour))
    rows = zip([f"{n}.png" for n in "abcd"], ["train", "val", "test", "train"], strict=True)
    Path("set.csv").write_text(
        delimited([("image", "split", "caption"), *((*r, "a") for r in rows)])
    )
    _, out, err = cli("check", "set.csv", "--images", "photos")
    assert "train 2, val 1, test 1" in out
    assert "left out of training (1): d.png" in err


def test_folds_are_data_sets_with_their_own_sets_model_settings():
    catalog = Catalog(
        {
            "datasets": {"scans": {"images": "scans", "folds": 3}},
            "models": {"mine": {"base": "m2-small", "per_dataset": {"scans": {"seed": 7}}}},
            "compare": {"second": {"dataset": "scans-fold2", "models": "mine"}},
        }
    )
    assert catalog.folds("scans") == ["scans-fold1", "scans-fold2", "scans-fold3"]
    assert catalog.dataset("scans-fold2").only("fold", "images") == {"fold": 2, "images": ["scans"]}
    assert catalog.model("mine", "scans-fold3").seed == 7


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"datasets": {"demo": {"folds": "kfold"}}}, "columns: {fold: kfold}"),
        ({"datasets": {"demo": {"folds": 1}}}, "greater than or equal to 2"),
        ({"datasets": {"demo": {"fold": 1}}}, "needs at least as many `folds:`"),
        ({"datasets": {"demo": {"folds": 2}, "demo-fold2": {"images": "a"}}}, "need this name"),
        ({"compare": {"demo": {"models": "m2", "folds": True}}}, "give datasets.demo `folds: 5`"),
    ],
)
def test_mistakes_in_the_folds_settings(settings, cause):
    with pytest.raises(ShowtellError, match=cause):
        Catalog(settings)


def test_a_score_over_folds_is_their_mean_even_if_a_fold_is_tiny():
    folds = [Statistic(mean_counts(scores), mean_of) for scores in ([0.1], [0.2, 0.4, 0.9, 0.5])]
    merged = over_folds(folds)
    assert merged.value == pytest.approx(0.3)
    assert np.all(np.isfinite(merged.interval()))
