"""Items of several photos: how they are read, kept apart, trained on and captioned."""

import csv
import json
import random
import shutil
from contextlib import chdir
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import support
import torch
from PIL import Image
from support import NETWORKS, build, random_arrays, tiny_net

from showtell import Captioner, ShowtellError
from showtell.commands.subjects import find_items_by_line
from showtell.config.catalog import Catalog
from showtell.config.data import Dataset
from showtell.datasets.manifest import build_manifest
from showtell.datasets.names import Finder
from showtell.decoding.consensus import Consensus
from showtell.figures.attention import heatmap
from showtell.figures.collage import collage
from showtell.io.files import file_digest
from showtell.model_folder.neighbours import Neighbours, embeddings
from showtell.model_folder.trained_on import TrainedOn
from showtell.nets.protocol import Images
from showtell.planning.captioning import generate
from showtell.search.beam import TopK, beam_search
from showtell.search.ensemble import Ensemble
from showtell.vision.store import Store

COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}


def write_table(path, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows(rows)


def dumped(cli, *arguments):
    result = cli("check", *arguments, "--dump")
    assert result.code == 0, result.err
    return [line["image"] for line in result.lines()]


@pytest.mark.parametrize(
    "cell",
    [
        "['x/0.png', 'x/1.png']",
        '["x/0.png","x/1.png"]',
        "['x/0.png' 'x/1.png']",
        "('x/0.png', 'x/1.png')",
        "[x/0.png, x/1.png]",
        r"['.\\x\\0.png', 'x\\1.png', None]",
        "x/0.png;x/1.png",
        "x/0.png, x/1.png",
        "x/0.png|x/1.png|",
        "x/0.png // x/1.png",
    ],
)
def test_a_cell_may_list_several_photos(cli, cell):
    rows = [(7, cell, "a heron stands"), (8, "y.png", "a kite flies"), (9, "['z.png']", "a boat")]
    write_table("t.csv", [("id", "views", "caption"), *rows])
    assert dumped(cli, "t.csv") == [["x/0.png", "x/1.png"], "y.png", "z.png"]


def test_a_name_with_a_comma_stays_one_name(cli):
    write_table("t.csv", [("image", "caption"), ("Rome, 1990.jpg", "a square"), ("[1].jpg", "sea")])
    assert dumped(cli, "t.csv") == ["Rome, 1990.jpg", "[1].jpg"]


def test_several_columns_are_one_item_in_the_order_that_they_are_named(cli):
    rows = [("a.png", "b.png", "two views"), ("", "c.png", "one"), ("d.png", "N/A", "one view")]
    write_table("t.csv", [("lateral", "frontal", "findings"), *rows])
    named = ["--image-column", "frontal", "--image-column", "lateral"]
    assert dumped(cli, "t.csv", *named) == [["b.png", "a.png"], "c.png", "d.png"]
    assert "name them all" in cli("check", "t.csv").err


def test_lists_that_may_pair_images_with_captions_are_told_and_long_ones_refused(cli):
    Path("t.json").write_text(
        json.dumps([{"image": ["a.jpg", "b.jpg"], "caption": ["a b", "c d"]}])
    )
    assert "as many captions as images" in cli("check", "t.json").err
    frames = [f"{number}.jpg" for number in range(33)]
    Path("t.json").write_text(json.dumps([{"image": frames, "caption": "a film"}]))
    result = cli("check", "t.json")
    assert result.code == 1 and "item 1: it names 33 images" in result.err


def test_photos_inside_parquet_are_items_too(cli):
    import pyarrow.parquet

    rows = []
    for shade in (0, 100):
        photos = []
        for view in (0, 1):
            Image.new("L", (4, 4), shade + view).save("p.png")
            photos.append({"bytes": Path("p.png").read_bytes(), "path": f"{view}.png"})
        rows.append({"images": photos, "caption": f"shade {shade}"})
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "t.parquet")
    first, second = dumped(cli, "t.parquet", "--images", "t.parquet")
    assert len({*first, *second}) == 4


def test_an_item_is_found_by_its_photos_in_order_or_by_one_of_them():
    finder = Finder(["p/a.png // p/b.png", "p/b.png // p/c.png", "p/c.png"])
    assert finder.find("a.png // b.png") == ["p/a.png // p/b.png"]
    assert finder.find("b.png // a.png") == []
    assert finder.find("a") == ["p/a.png // p/b.png"]
    assert len(finder.find("b.png")) == 2
    assert finder.find("c.png") == ["p/c.png"]


def manifest_of(rows, digests=(), **settings):
    Path("t.json").write_text(json.dumps([row | {"caption": "a b"} for row in rows]))
    settings = Dataset(captions="t.json", **settings)
    manifest = build_manifest("t", settings)
    manifest.check()
    manifest.separate(settings, dict(digests))
    return manifest


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("settings", [{}, {"folds": 3, "fold": 2}])
def test_dealt_splits_share_no_photo_copy_or_patient(seed, settings):
    chance = random.Random(seed)
    digests = {f"{number}.png": str(chance.randrange(3000)) for number in range(0, 900, 2)}
    rows = []
    for _ in range(120):
        photos = [f"{number}.png" for number in chance.sample(range(900), chance.randint(2, 3))]
        rows.append({"image": photos, "patient": chance.randrange(400)})
    manifest = manifest_of(rows, digests, **settings)
    assert len(manifest.usable()) == 120 and all(manifest.sizes().values())

    split_of_item = {item.name: item.split for item in manifest.items}
    split_of = {}
    for row in rows:
        split = split_of_item[" // ".join(row["image"])]
        for link in [row["patient"], *(digests.get(photo, photo) for photo in row["image"])]:
            assert split_of.setdefault(link, split) == split


def test_a_training_item_gives_way_if_it_shares_one_photo_with_a_scored_one():
    splits = {"ab": "train", "bc": "test", "de": "train", "fg": "val", "ah": "train", "cg": "test"}
    rows = [{"image": [f"{c}.png" for c in pair], "split": splits[pair]} for pair in splits]
    manifest = manifest_of(rows, {"e.png": "same", "f.png": "same"})
    assert manifest.training_copies == ["a.png // b.png", "d.png // e.png"]
    assert len(manifest.usable()) == 4


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_tells_the_order_of_photos_whatever_else_is_in_the_batch(name):
    net = tiny_net(name)
    first, second, third = random_arrays((12, 12, 5))

    def log_prob(*items):
        images = [Images.pad(items, net.rows)]
        search = {"selector": TopK([]), "beam": 1, "steps": 3, "device": torch.device("cpu")}
        return beam_search(Ensemble([net]), images, count=len(items), **search)[0][0].log_prob

    alone = log_prob([first, second])
    assert log_prob([second, first]) != pytest.approx(alone, abs=1e-4)
    assert log_prob([first, second], [third], [first, third, second]) == pytest.approx(alone, 1e-4)
    assert log_prob([first]) == log_prob(first)


def test_the_nearest_item_has_its_photos_in_the_same_order():
    """The words of a pair and of its reverse are the same, as "a b" and "b a" are."""
    photos = dict(zip("abcdef", random_arrays([1] * 6, width=64), strict=True))
    pairs = [*permutations(photos, 2)]
    stored = embeddings([[photos[name] for name in pair] for pair in pairs], has_summary=True)
    consensus = Consensus(Neighbours(stored, [[" ".join(pair)] for pair in pairs]), photos=2)
    for pair, (places, weights) in zip(pairs, consensus.nearest(stored), strict=True):
        weight_of = {pairs[place]: weight for place, weight in zip(places, weights, strict=True)}
        assert weight_of[pair] > 0.1 > weight_of[pair[::-1]]


def test_dropping_rows_keeps_each_photos_summary():
    images = Images(
        torch.arange(1.0, 21).view(2, 10, 1), torch.arange(10) < torch.tensor([[10], [4]])
    )
    kept = images.drop_rows(0.9, torch.tensor([[4, 9], [3, -1]]))
    assert sorted(kept.features[0][kept.mask[0]].flatten().tolist()) == [5, 10]
    assert kept.features[1][kept.mask[1]].flatten().tolist() == [14]


def test_attention_lights_the_photo_that_its_row_is_from():
    shown = collage([Image.new("RGB", (80, 40), "red"), Image.new("RGB", (40, 80), "blue")], 80)
    boxes = np.array([[0, 0, 0.5, 0.5], [0, 0, 1, 1]] * 2)
    placed = shown.placed(boxes, np.array([0, 0, 1, 1]))
    pixels = np.asarray(shown.image)
    for row, colour in (0, (255, 0, 0)), (2, (0, 0, 255)):
        weights = np.eye(4)[row] + [0, 9, 0, 9]  # the summaries point nowhere
        lit = np.asarray(heatmap(weights, placed, shown.image.size, "boxes")) > 0
        assert lit.sum() == 40 * 20 and (pixels[lit] == colour).all()


@pytest.fixture(scope="module")
def trained(tmp_path_factory, backbone):
    """Items of one or two plain photos, whose text names their colours in order. Read-only."""
    folder = support.Workspace(tmp_path_factory.mktemp("items"))
    rows = []
    (folder / "photos").mkdir()
    for split, shades in ("train", range(3)), ("val", [3]), ("test", [4, 5]):
        names = [f"{colour}{shade}.png" for colour in COLOURS for shade in shades]
        for name in names:
            colour = tuple(value + int(name[-5]) for value in COLOURS[name[:-5]])
            Image.new("RGB", (24, 16), colour).save(folder / f"photos/{name}")
        pairs = [(a, b) for a in names for b in names if a[:-5] != b[:-5]]
        for item in pairs + [(name,) for name in names]:
            text = " then ".join(name[:-5] for name in item)
            rows.append((*(*item, "")[:2], text, split))
    write_table(folder / "items.csv", [("before", "after", "text", "split"), *rows])
    dataset = {"images": "photos", "captions": "items.csv", "shards": 1, "metrics": ["bleu"]}
    train = {"epochs": 25, "batch": 21, "rate": 0.01, "patience": None}
    folder.set(
        datasets={"scenes": dataset | {"columns": {"image": ["before", "after"]}}},
        extractors={"tiny": {"backbone": str(backbone), "grid": 2, "summary": True}},
        models={
            "tiny": support.TINY | {"train": train},
            "near": {"base": "nearest", "extractor": "tiny"},
        },
        compare={"scenes": {"models": ["tiny", "near"]}},
        device="cpu",
    )
    with chdir(folder.path), pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")  # no Java
        build("compare")
    return folder


def colours_of(item):
    return " then ".join(name[:-5] for name in item.split(" // "))


@pytest.mark.parametrize("model", ["tiny", "near"])
def test_models_learn_which_photo_comes_first(trained, model):
    written = trained.read(f"reports/scenes_{model}/predictions.json")
    right = [row["caption"] == colours_of(row["image_id"]) for row in written]
    assert len(right) == trained.read(f"reports/scenes_{model}.json")["images"] == 30
    assert sum(right) >= 27  # blind to the order, it would get 18


def test_each_photo_is_stored_once_and_listed_as_trained_on(trained):
    with Store(trained / "features/scenes/tiny.h5") as store:
        assert store.names == sorted(path.name for path in (trained / "photos").iterdir())
    learnt = {file_digest(path)[:32] for path in (trained / "photos").glob("*[012].png")}
    assert TrainedOn.read(trained / "models/scenes_tiny").digests == learnt


def test_the_page_shows_an_items_photos_side_by_side(trained):
    page = (trained / "reports/scenes_tiny.html").read_text()
    assert ".png // " in page and 'data-shade="data:image/png' in page


def test_predictions_are_scored_against_the_table(trained, cli, no_java):
    files = ["--references", trained / "items.csv"]
    files += ["--predictions", trained / "reports/scenes_tiny/predictions.json"]
    columns = ["--image-column", "before", "--image-column", "after"]
    report = json.loads(cli("score", *files, *columns, "--metrics", "bleu", "--json").out)
    assert report["metrics"] == pytest.approx(trained.read("reports/scenes_tiny.json")["metrics"])


def test_one_trained_on_or_bad_photo_leaves_its_item_out(trained, tmp_path, monkeypatch, no_java):
    folder = trained.copy(tmp_path / "copy")
    monkeypatch.chdir(folder.path)
    shutil.copy("photos/red0.png", "photos/old.png")
    items = ["red4.png;blue4.png", "red5.png;old.png", "blue5.png;gone.png"]
    write_table("other.csv", [("images", "text"), *((item, "red then blue") for item in items)])
    other = {"images": "photos", "captions": "other.csv", "train_on": "scenes", "shards": 1}
    folder.set(datasets={"other": other | {"skip_bad_images": True, "metrics": ["bleu"]}})
    build(dataset="other")
    report = folder.read("reports/other_tiny.json")
    assert (report["images"], report["seen_in_training"]) == (1, 1)
    assert report["diagnostics"]["skipped_images"] == 1


def test_a_ready_made_model_refuses_items_before_it_is_fetched(trained, tmp_path, monkeypatch):
    folder = trained.copy(tmp_path / "copy")
    monkeypatch.chdir(folder.path)
    folder.set(models={"ready": {"pretrained": "absent"}})
    with pytest.raises(ShowtellError, match="reads one photo for each text"):
        for check in generate(Catalog.here(), "scenes", "ready", "test", "1-of-1").checks:
            check()


def test_a_tuple_is_an_item_in_python(trained):
    model = Captioner.load(trained / "models/scenes_tiny", device="cpu")
    red, blue = trained / "photos/red4.png", trained / "photos/blue4.png"
    captions = model.caption([(red, blue), blue, (blue, red.read_bytes())], attention=True)
    assert [caption.text for caption in captions] == ["red then blue", "blue", "blue then red"]
    assert captions[0].places.tolist() == [0] * 5 + [1] * 5 and captions[1].places is None
    assert captions[0].attention.shape == (3, 10) and captions[0].boxes.shape == (10, 4)
    (alone,) = model.caption((red, blue))
    assert model.log_prob((red, blue), alone.text) == pytest.approx([alone.log_prob], abs=1e-4)
    with Store(trained / "features/scenes/tiny.h5") as store:
        arrays = store.read("blue4.png"), store.read("red4.png")
    assert [caption.text for caption in model.caption_features(arrays)] == ["blue then red"]
    with pytest.raises(ShowtellError, match="has 0 photos, but may have 1 to 32"):
        model.caption([()])


def test_caption_takes_photos_or_folders_together_and_goes_on_where_it_stopped(trained, cli):
    model = trained / "models/scenes_tiny"
    for study, (ninth, tenth) in {"a": ("red", "blue"), "b": ("green", "red")}.items():
        Path("studies", study).mkdir(parents=True)
        shutil.copy(trained / f"photos/{ninth}4.png", f"studies/{study}/9.png")
        shutil.copy(trained / f"photos/{tenth}4.png", f"studies/{study}/10.png")
    photos = ["studies/a/10.png", "studies/a/9.png"]
    assert "--together" in cli("caption", model, *photos).err
    result = cli("caption", model, *photos, "--together", "--attention", "figures")
    assert result.out == "studies/a/10.png // studies/a/9.png\tblue then red\n"
    assert Path("figures/a-10.attention.png").exists()

    command = ["caption", model, "studies", "--together", "--out", "out.jsonl"]
    cli(*command)
    shutil.copy(trained / "photos/blue5.png", "studies/b/10.png")
    assert "1 of 2" in cli(*command).err
    rows = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert {row["image"]: row["caption"] for row in rows} == {
        "studies/a/9.png // studies/a/10.png": "red then blue",
        "studies/b/9.png // studies/b/10.png": "green then blue",
    }


def test_each_line_of_standard_input_is_an_item():
    items, _ = find_items_by_line(["b.png\ta.png", "\tc.png", "./a.png // c.png"])
    assert items == ["b.png // a.png", "c.png", "a.png // c.png"]


def test_to_a_model_of_single_photos_a_tuple_is_still_a_list(built, logs):
    model = Captioner.load(built / "models/scenes_tiny", device="cpu")
    photos = sorted((built / "source/images").iterdir())[:2]
    assert model.caption(tuple(photos)) == model.caption(photos)
    assert "warning" not in logs.text
    assert len(model.caption([tuple(photos)])) == 1
    assert "trained on items of at most 1" in logs.text
