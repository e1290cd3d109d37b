"""The audit, and the near copies that the splits keep together."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from support import Workspace, build, save_store

from showtell import ShowtellError
from showtell.audit import photos
from showtell.audit.crops import as_grey, likeness
from showtell.audit.findings import Audit
from showtell.datasets.separation import first_of_each, hashed_split
from showtell.vision.near_copies import is_same_picture
from showtell.vision.store import Store

SUBJECTS = {
    "en": [f"there is a {word} here" for word in "heron barge kite tractor violin lemon".split()],
    "zh": [f"这里有一个{word}" for word in "苍鹭 驳船 风筝 拖拉机 小提琴 柠檬".split()],
    "fi": [f"kuvassa on {word}" for word in "haikara proomu leija traktori viulu sitruuna".split()],
}


def landscape(seed, size=(160, 120)):
    """Smooth hills of colour at two scales."""
    random = np.random.default_rng(seed)
    coarse, fine = (
        Image.fromarray(random.integers(256, size=(side, side, 3), dtype=np.uint8)).resize(size)
        for side in (4, 16)
    )
    return Image.blend(coarse, fine, 0.5)


def saved_again(photo, quality=50):
    photo.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def audit_of(arrays, items):
    return Audit(Store(save_store(Path("store.h5"), arrays)), items, {})


def of_subjects(count, width=16):
    """Photo n shows subject n % 6."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(6, width))
    return {str(n): centres[n % 6] + 0.5 * random.normal(size=(2, width)) for n in range(count)}


def item(name, caption):
    return {"name": str(name), "split": "train", "captions": [caption]}


def worst_captions(audit, count):
    return {
        found.image for found in [f for f in audit.findings() if f.finding == "caption"][:count]
    }


@pytest.mark.parametrize("language", SUBJECTS)
def test_swapped_captions_come_first_in_any_language(language):
    shows = {3: 4, 4: 3, 50: 61, 61: 50}
    items = [item(n, SUBJECTS[language][shows.get(n, n) % 6]) for n in range(120)]
    assert worst_captions(audit_of(of_subjects(120), items), 4) == set(map(str, shows))


def test_copies_do_not_vouch_for_each_others_caption():
    arrays = of_subjects(60, width=200)
    items = [item(n, SUBJECTS["en"][n % 6]) for n in range(60)]
    copies = [f"copy{n}" for n in range(30)]
    arrays |= dict.fromkeys(copies, arrays.pop("0"))
    items += [item(name, SUBJECTS["en"][1]) for name in copies]
    scores = {f.image: f.score for f in audit_of(arrays, items).of_captions()}
    assert min(scores[name] for name in copies) > 0.3


def test_an_items_text_must_have_its_photos_in_their_order():
    words = [text.split()[3] for text in SUBJECTS["en"]]
    pairs = np.random.default_rng(0).permutation(600).reshape(-1, 2)
    items = [
        item(f"{a} // {b}", f"{words[a % 6]} and {words[b % 6].upper()[::-1]}") for a, b in pairs
    ]
    turned = next(i for i, (a, b) in enumerate(pairs) if a % 6 != b % 6)
    items[turned]["name"] = "{1} // {0}".format(*pairs[turned])
    assert worst_captions(audit_of(of_subjects(600, 64), items), 1) == {items[turned]["name"]}


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("caption", ["same", "?"])
def test_the_smallest_sets_have_scores_that_are_numbers(count, caption):
    found = audit_of(of_subjects(count), [item(n, caption) for n in range(count)]).findings()
    assert len(found) >= count - 1
    assert all(0 <= finding.score <= 1 for finding in found)


def test_a_photo_of_no_known_subject_is_the_outlier():
    arrays = of_subjects(180, 64) | {"odd": np.random.default_rng(1).normal(size=(2, 64))}
    found = audit_of(arrays, [item(name, "a photo") for name in arrays]).of_photos()
    assert [finding.image for finding in found] == ["odd"]


def test_neighbours_found_in_blocks_are_those_of_the_whole_matrix(monkeypatch):
    monkeypatch.setattr(photos, "BLOCK_VALUES", 7 * 50)
    vectors = np.random.default_rng(0).normal(size=(50, 8)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    expected = torch.cdist(*[torch.tensor(vectors)] * 2).argsort()[:, 1:11]
    np.testing.assert_array_equal(photos.nearest(vectors).places, expected)


@settings(max_examples=15)
@given(st.integers(0, 999), st.lists(st.integers(0, 20), min_size=4, max_size=4))
def test_a_crop_is_like_its_photo_and_unlike_another(seed, cuts):
    left, top, right, bottom = cuts
    part = as_grey(saved_again(landscape(seed).crop((left, top, 160 - right, 120 - bottom))))
    assert likeness(as_grey(landscape(seed)), part) > 0.95
    assert likeness(as_grey(landscape(seed + 1)), part) < 0.7


@given(st.integers(0, 999), st.floats(0.5, 2), st.integers(50, 95))
def test_a_resized_photo_is_the_same_picture(seed, scale, quality):
    photo = landscape(seed)
    copy = saved_again(photo.resize((int(160 * scale), int(120 * scale))), quality)
    assert is_same_picture(photo, copy)
    assert not is_same_picture(landscape(seed + 1), copy)


def test_a_small_change_or_a_blank_frame_makes_no_copy():
    def form(total):
        page = Image.new("RGB", (400, 400), "white")
        ImageDraw.Draw(page).text((20, 20), "An invoice\n" * 12 + total, "black", font_size=20)
        return page

    assert is_same_picture(form("100"), saved_again(form("100")))
    assert not is_same_picture(form("100"), form("700"))
    assert not is_same_picture(*(Image.new("RGB", (50, 50), (n, 0, 0)) for n in (0, 1)))


def test_chains_of_pairs_lead_to_their_least_member():
    assert first_of_each([(5, 9), (7, 8), (9, 2)]) == {2: 2, 5: 2, 9: 2, 7: 7, 8: 7}


@pytest.fixture
def folder(tmp_path, backbone):
    """30 photos. The first has a smaller copy, whose name alone would put it in another split."""
    Path("p").mkdir()
    for number in range(30):
        landscape(number).save(f"p/{number}.png")
    landscape(0).resize((100, 75)).save("p/small.jpg")
    assert hashed_split("0.png") != hashed_split("small.jpg")
    workspace = Workspace(tmp_path)
    workspace.set(
        datasets={"set": {"images": "p", "captions": "c.csv", "shards": 1}},
        extractors={"tiny": {"backbone": str(backbone), "grid": 2}},
        device="cpu",
    )
    return workspace


def write_captions(splits=None):
    rows = [["image", "caption", "split"]]
    for path in sorted(Path("p").iterdir()):
        rows.append([path.name, f"=hill <b>{path.stem}", (splits or {}).get(path.name, "train")])
    with open("c.csv", "w", newline="") as file:
        csv.writer(file).writerows(row[: 3 if splits else 2] for row in rows)


def splits_of(folder):
    build("captions", dataset="set", model=None)
    return {i["name"]: i["split"] for i in folder.read("work/set/captions.json")["images"]}


def test_a_near_copy_goes_where_its_original_goes(folder, cli):
    write_captions()
    assert "copies:  1: 0.png = small.jpg" in cli("check", "c.csv", "--images", "p").out
    apart = {path.name: hashed_split(path.name) for path in Path("p").iterdir()}
    assert splits_of(folder) == apart | {"small.jpg": apart["0.png"]}
    folder.set(datasets={"set": {"near_copies": False}})
    assert splits_of(folder) == apart
    folder.set(datasets={"set": {"near_copies": True}})
    splits_of(folder)
    landscape(99).save("p/small.jpg")
    assert splits_of(folder) == apart


def test_the_audit_trains_nothing_and_names_what_was_planted(folder):
    landscape(1).crop((8, 4, 156, 114)).save("p/cropped.jpg")
    Image.new("RGB", (50, 50), (3, 3, 3)).save("p/dark.jpg")
    write_captions({"0.png": "test", "1.png": "val"})
    folder.set(datasets={"set": {"audit_extractor": "tiny"}})
    assert "train" not in build("audit", dataset="set", model=None)
    assert "small.jpg" not in splits_of(folder)

    with open("reports/set/audit.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    scores = [float(row["score"]) for row in rows]
    assert scores == sorted(scores, reverse=True)
    assert sum(row["finding"] == "caption" for row in rows) == 32
    assert {r["image"]: (r["copy_of"], r["note"]) for r in rows if r["finding"] == "copy"} == {
        "0.png": ("small.jpg", "crosses test and train"),
        "small.jpg": ("0.png", "crosses test and train"),
        "1.png": ("cropped.jpg", "crosses train and val"),
        "cropped.jpg": ("1.png", "crosses train and val"),
    }
    blank = [(r["image"], r["caption"], r["finding"]) for r in rows if r["note"] == "blank"]
    assert blank == [("dark.jpg", "'=hill <b>dark", "photo")]
    page = Path("reports/set/audit.html").read_text()
    assert "=hill &lt;b&gt;dark" in page
    assert "small.jpg · train, but not trained on" in page


def test_imported_features_are_audited_without_photos(folder):
    write_captions()
    Path("rows").mkdir()
    for path, rows in zip(sorted(Path("p").iterdir()), of_subjects(31, 64).values(), strict=True):
        np.save(f"rows/{path.stem}.npy", rows)
    np.save("rows/small.npy", np.load("rows/0.npy") + 0.01)
    folder.set(datasets={"bare": {"captions": "c.csv"}}, extractors={"rows": {"from": "rows"}})
    with pytest.raises(ShowtellError, match="name their extractor as its `audit_extractor:`"):
        build("audit", dataset="bare", model=None)
    folder.set(datasets={"bare": {"audit_extractor": "rows"}})
    build("audit", dataset="bare", model=None)
    assert Path("reports/bare/audit.csv").read_text().count(",copy,") == 2
    assert "The photos are not at hand" in Path("reports/bare/audit.html").read_text()
