"""A detector is tried on a few training photos before the long work."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from support import Workspace, build
from vg_weights import write_class_names

from showtell import ShowtellError
from showtell.metrics.chair import COCO
from showtell.metrics.detector_fit import DetectorFit
from showtell.pretrained.locate import locate

THINGS = ["dog", "cat", "bus", "horse", "pizza", "boat", "bed", "kite", "clock", "zebra"]


def describe(rows, **extractor):
    """`rows` are (photo, caption). All but two of the photos train."""
    photos = list(dict.fromkeys(photo for photo, _ in rows))
    splits = dict.fromkeys(photos, "train") | {photos[0]: "val", photos[1]: "test"}
    with open("captions.csv", "w", newline="") as file:
        labelled = [(photo, caption, splits[photo]) for photo, caption in rows]
        csv.writer(file).writerows([("image", "caption", "split"), *labelled])
    folder = Workspace(Path.cwd())
    mine = {"images": "photos", "captions": "captions.csv", "shards": 1}
    folder.set(datasets={"mine": mine}, extractors={"x": extractor}, device="cpu")
    return folder


def extract():
    return build("store", dataset="mine", extractor="x")


@pytest.mark.slow
def test_detr_passes_and_with_scrambled_weights_it_is_stopped(data, logs):
    source = json.loads((data / "coco-mini/annotations/captions_train2017.json").read_text())
    shutil.copytree(data / "coco-mini/train2017", "photos")
    names = sorted(photo.name for photo in Path("photos").iterdir())[:38]
    rows = [(f"{row['image_id']:012}.jpg", row["caption"]) for row in source["annotations"]]
    folder = describe([row for row in rows if row[0] in names], base="detr")
    folder.set(extractors={"x": {"regions": {"short_side": 160}}})
    build("try_detector", dataset="mine", extractor="x", model=None)
    assert folder.read("work/mine/tried/x.json") == {"photos": 16}

    shutil.copytree(locate("facebook/detr-resnet-50"), "scrambled")
    weights = safetensors.torch.load_file("scrambled/model.safetensors")
    torch.manual_seed(0)
    for name, tensor in weights.items():
        if tensor.ndim == 2:
            weights[name] = tensor[torch.randperm(len(tensor))]
    Path("scrambled/model.safetensors").unlink()
    safetensors.torch.save_file(weights, "scrambled/model.safetensors")
    folder.set(extractors={"x": {"weights": "scrambled"}})
    with pytest.raises(ShowtellError, match="no better than other photos' captions"):
        extract()
    assert not Path("work/mine/regions").exists()


class Painter:
    """Stands in for a detector: a photo's red value numbers the thing that it sees there."""

    batch = 1
    parameters = 0

    def __init__(self):
        self.photos = 0

    def prepare(self, image):
        return {"red": image.getpixel((0, 0))[0]}

    def __call__(self, photos):
        self.photos += 1
        rows = {
            "features": np.ones((1, 4), np.float16),
            "boxes": np.zeros((1, 4), np.float32),
            "classes": np.array([THINGS[photos[0]["red"]].encode()]),
            "scores": np.ones(1, np.float32),
        }
        return [rows]


@pytest.fixture
def painter(monkeypatch):
    detector = Painter()
    monkeypatch.setattr("showtell.vision.extractors.open_extractor", lambda *_: detector)
    return detector


def paint(captions, shown):
    Path("photos").mkdir()
    for number, thing in enumerate(shown):
        Image.new("RGB", (4, 4), (THINGS.index(thing), number, 0)).save(f"photos/{number}.png")
    Path("vg.pkl").write_bytes(b"is not read")
    write_class_names("names.txt")
    rows = [(f"{number}.png", caption) for number, caption in enumerate(captions)]
    return describe(rows, base="vg", weights="vg.pkl", classes="names.txt")


def test_the_trial_costs_no_photo_twice_and_new_captions_do_not_repeat_it(painter):
    folder = paint([f"two {thing}s in a field" for thing in THINGS * 8], THINGS * 8)
    assert "try_detector" in extract()
    assert folder.read("work/mine/tried/x.json")["photos"] == 16
    assert painter.photos == 80
    Path("captions.csv").write_text(Path("captions.csv").read_text().replace("field", "park"))
    assert extract() == []


def test_a_refusal_says_what_it_saw_and_how_to_go_on(painter):
    folder = paint([f"a {thing} in a field" for thing in THINGS * 8], ["kite"] * 80)
    with pytest.raises(ShowtellError, match=r"(?s)on 64 training .* sees kite.*try_first: false"):
        extract()
    assert painter.photos == 64
    folder.set(extractors={"x": {"try_first": False}})
    assert extract() == ["extract_regions", "store"]
    assert painter.photos == 80


@pytest.mark.parametrize(
    "captions",
    [
        [f"a {thing}" for thing in THINGS],
        [f"a {thing}" for thing in THINGS * 2],
        ["a dog"] * 79 + ["a dog and a cat"],
        ["ein Hund", "eine Katze", "ein Pferd", "ein Bus", "eine Pizza"] * 16,
        ["the heart is of normal size", "a line ends in the right lung"] * 40,
    ],
    ids=["a handful", "few", "all alike", "another language", "another field"],
)
def test_captions_that_could_not_tell_refuse_no_detector(painter, captions):
    paint(captions, ["kite"] * len(captions))
    assert extract()[-1] == "store"


@pytest.mark.parametrize("split", ["train", "test"])
def test_a_set_of_one_split_is_extracted_untried(painter, split):
    paint([f"a {thing}" for thing in THINGS * 8], ["kite"] * 80)
    heading, *lines = Path("captions.csv").read_text().splitlines()
    lines = [f"{line.rpartition(',')[0]},{split}" for line in lines]
    Path("captions.csv").write_text("\n".join([heading, *lines]))
    assert extract()[-1] == "store"


@pytest.mark.parametrize("seed", range(10))
def test_a_detector_that_is_right_half_the_time_passes_and_a_guessing_one_does_not(seed):
    rng = np.random.default_rng(seed)
    shown = rng.choice(THINGS, 64)
    guessed = rng.choice(THINGS, 64)
    half_right = np.where(rng.random(64) < 0.5, shown, guessed)
    fit = DetectorFit(COCO)
    named = [{thing} for thing in shown]

    def passes(detected):
        rows = [{"classes": [thing.encode()], "scores": [0.9]} for thing in detected]
        return fit.beats_chance(named, rows)

    assert fit.can_tell(named)
    assert passes(half_right)
    assert not passes(guessed)
