import csv
import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import random_arrays, save_model

from showtell import Captioner, ShowtellError
from showtell.decoding import generator
from showtell.decoding.generator import CaptionGenerator
from showtell.model_folder.folder import ModelFolder
from showtell.search.beam import Hypothesis
from showtell.vision.identity import ExtractorId
from showtell.vision.store import Store


def test_a_photo_gets_the_same_caption_from_its_file_and_from_the_store(built):
    model, store = (
        Captioner.load(built / "models/scenes_tiny"),
        Store(built / "features/scenes/tiny.h5"),
    )
    predictions = built.read("reports/scenes_tiny/predictions.json")
    names = [one["image_id"] for one in predictions]
    paths = [built / "source/images" / name for name in names]
    from_files = model.caption([*paths[:-1], Image.open(paths[-1])], attention=True)
    from_store = model.caption_features([store.read(name) for name in names])
    assert [c.text for c in from_files] == [one["caption"] for one in predictions]
    assert [c.log_prob for c in from_files] == pytest.approx(
        [c.log_prob for c in from_store], abs=1e-3
    )
    assert len({c.log_prob for c in from_files}) == len(names)
    assert from_files[0].attention.shape == (len(from_files[0].words), 10)
    np.testing.assert_array_equal(from_files[0].boxes, store.read(names[0], "boxes"))


def test_features_that_do_not_fit_are_refused_with_both_named():
    model = Captioner.load(save_model(Path("m")))
    with pytest.raises(ShowtellError, match=r"shape \[3, 9\].*\[rows, 6\] from 'made-up'"):
        model.caption_features(random_arrays(width=9))
    with pytest.raises(ShowtellError, match="NaN"):
        model.caption_features([np.full((2, 6), np.nan)])
    folder = ModelFolder.open(save_model(Path("n"), extractor={"name": "ours", "sha256": "aa"}))
    folder.check_features(ExtractorId(name="renamed", sha256="aa"), 6)
    for other, width in (({"name": "theirs", "sha256": "bb"}, 6), ({"name": "theirs"}, 9)):
        with pytest.raises(ShowtellError, match=r"'ours'.*'theirs'"):
            folder.check_features(ExtractorId(**other), width)


def test_a_newer_or_damaged_model_folder_is_refused():
    card = save_model(Path("m")) / "model.json"
    Path("m/weights.safetensors").write_bytes(b"cut")
    with pytest.raises(ShowtellError, match=r"weights\.safetensors: damaged"):
        Captioner.load("m")
    card.write_text(json.dumps(json.loads(card.read_text()) | {"format": 2}))
    with pytest.raises(ShowtellError, match="format 2"):
        Captioner.load("m")
    with pytest.raises(ShowtellError, match="not a model folder"):
        Captioner.load("nowhere")


def test_a_flipped_byte_or_a_reordered_vocabulary_is_noticed():
    weights = save_model(Path("m")) / "weights.safetensors"
    whole = weights.read_bytes()
    weights.write_bytes(whole[:-4] + bytes([whole[-4] ^ 1]) + whole[-3:])
    with pytest.raises(ShowtellError, match=r"weights\.safetensors: damaged or changed"):
        Captioner.load("m")
    weights.write_bytes(whole)
    words = json.loads(Path("m/vocabulary.json").read_text())
    Path("m/vocabulary.json").write_text(json.dumps(words, indent=3))
    Captioner.load("m")
    Path("m/vocabulary.json").write_text(json.dumps(words[:4] + words[:3:-1]))
    with pytest.raises(ShowtellError, match=r"vocabulary\.json: damaged or changed"):
        Captioner.load("m")
    Path("m/digests.json").unlink()  # as in older folders
    weights.write_bytes(whole[:-4] + np.float32("nan").tobytes())
    with pytest.raises(ShowtellError, match="NaN"):
        Captioner.load("m")


def closed_image():
    (image := Image.new("RGB", (9, 9))).close()
    return image


WRONG_OPTIONS = [{"beam": beam} for beam in (2.5, "5", True, 0, -1, 1001, [5])]
WRONG_OPTIONS += [{"must_say": words} for words in ([3], 3, None, [None], b"dog", [["dog"]], [""])]
WRONG_OPTIONS += [{"attention": "figures"}, {"beam": 1000, "must_say": ["a", "dog"]}]
WRONG_ARRAYS = [
    None,
    3,
    "rows.npy",
    Path("rows.npy"),
    ["rows.npy"],
    [None],
    {"a": 1},
    [[[1], [1, 2]]],
]
WRONG_ARRAYS += [np.ones((3, 6)), np.array(1), [np.ones((0, 6))], [np.ones((1, 6)) * 1j]]
WRONG_ARRAYS += [[np.full((1, 6), 1e300)], [np.full((1, 6), "1")], [Image.new("RGB", (6, 6))]]
WRONG_IMAGES = [None, 3, b"a.jpg", [None], [["a.jpg"]], np.ones((3, 9, 9)), {"a.jpg": 1}, "", "\0"]
WRONG_IMAGES += ["x" * 5000, ".", Image.new("RGB", (0, 0)), closed_image(), [torch.ones(3, 9, 9)]]


def test_wrong_calls_raise_our_error(built):
    model, of_photos = (
        Captioner.load(save_model(Path("m"))),
        Captioner.load(built / "models/scenes_tiny"),
    )
    calls = [partial(model.caption_features, random_arrays(), **o) for o in WRONG_OPTIONS]
    calls += [partial(model.caption_features, arrays) for arrays in WRONG_ARRAYS]
    calls += [partial(of_photos.caption, images) for images in WRONG_IMAGES]
    calls += [
        partial(Captioner.load, folder) for folder in (None, 3, "\0", "m/model.json", "~no/m")
    ]
    calls += [partial(Captioner.load, "m", device=device) for device in (None, 0, "gpu", "cuda:²")]
    calls += [partial(Captioner.load, "m", precision=p) for p in (None, [], torch.float16, "half")]
    for call in calls:
        with pytest.raises(ShowtellError):
            call()


def test_a_wide_beam_searches_few_images_at_once(monkeypatch):
    model, counts, real = Captioner.load(save_model(Path("m"))), [], generator.beam_search
    monkeypatch.setattr(
        generator, "beam_search", lambda *a, **k: (counts.append(k["count"]), real(*a, **k))[1]
    )
    together = model.caption_features(random_arrays(), beam=np.int64(1000))
    assert counts == [1, 1, 1]
    assert together == [model.caption_features([a], beam=1000)[0] for a in random_arrays()]


@pytest.mark.parametrize("content", ["image,caption\n", "<html>", "[]", "{}", '{"format": 1}'])
def test_show_never_advises_deleting_what_is_no_report(cli, content):
    Path("mine").write_text(content)
    code, _, err = cli("show", "mine")
    assert (code, "not a whole showtell report" in err, "elete" in err) == (1, True, False)


def test_a_requested_gpu_is_never_replaced_by_the_cpu():
    with pytest.raises(ShowtellError, match="was asked for"):
        Captioner.load(save_model(Path("m")), device="cuda:99")


def test_repeats_are_collapsed_only_on_request():
    for collapse, expected in ((False, "a dog dog a"), (True, "a dog a")):
        folder = ModelFolder.open(
            save_model(Path(f"{collapse}"), decode={"collapse_repeats": collapse})
        )
        writer = CaptionGenerator(folder, torch.device("cpu"))
        assert writer._caption(Hypothesis([4, 5, 5, 4, 3], -1.0, {}), 1, {}, 0).text == expected


def test_must_say_is_met_or_reported():
    arrays, wanted = random_arrays(), ["Cat", "dog runs"]
    for caption in Captioner.load(save_model(Path("m"))).caption_features(arrays, must_say=wanted):
        assert ("cat" in caption.words, "dog runs" in caption.text, caption.unmet) == (
            True,
            True,
            [],
        )
    short = Captioner.load(save_model(Path("n"), decode={"steps": 1}))
    assert short.caption_features(arrays, must_say=wanted)[0].unmet == ["dog runs"]


@pytest.fixture
def photos(built):
    Path("photos/sub").mkdir(parents=True)
    for number, name in enumerate(["a.jpg", "sub/a.jpg", "é $(x).JPG"]):
        shutil.copy(built / f"source/images/scene-000{number}.jpg", f"photos/{name}")
    shutil.copy("photos/a.jpg", "=1+1.jpg")
    Path("photos/._a.jpg").touch()
    return built / "models/scenes_tiny"


def test_one_bad_photo_costs_only_itself(photos, cli):
    Path("photos/broken.jpg").write_text("no")
    result = cli("caption", photos, "photos", "gone.jpg", "--json", "--attention", "figures")
    assert result.code == 1
    assert [line["image"] for line in result.lines()] == [
        "photos/a.jpg",
        "photos/é $(x).JPG",
        "photos/sub/a.jpg",
    ]
    assert list(result.lines()[0]) == ["image", "caption", "log_prob", "confidence", "unfamiliar"]
    assert "photos/broken.jpg: not a readable image" in result.err
    assert "gone.jpg: no such file" in result.err
    assert len(list(Path("figures").glob("*.png"))) == 3


def lines_of(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file) if path.endswith("csv") else map(json.loads, file))


@pytest.mark.parametrize("out", ["out.csv", "out.jsonl"])
def test_out_goes_on_where_it_stopped_and_notices_a_replaced_photo(photos, cli, out):
    arguments = ("caption", photos, "=1+1.jpg", "photos", "--out", out)
    assert cli(*arguments).code == 0
    whole = lines_of(out)
    assert whole[0]["image"] == ("'=1+1.jpg" if out == "out.csv" else "=1+1.jpg")

    Path(out).write_bytes(Path(out).read_bytes()[:-30])  # a kill in the middle of a line
    assert "3 of 4 photos are in" in cli(*arguments).err
    assert [line["image"] for line in lines_of(out)] == [line["image"] for line in whole]

    shutil.copy("photos/sub/a.jpg", "photos/a.jpg")
    assert "3 of 4 photos are in" in cli(*arguments).err
    again = {line["image"]: float(line["log_prob"]) for line in lines_of(out)}
    assert len(lines_of(out)) == 4
    assert again["photos/a.jpg"] == pytest.approx(again["photos/sub/a.jpg"], abs=1e-3)


def test_going_on_overwrites_no_figure_and_a_new_precision_starts_anew(photos, cli):
    options = ("--out", "out.csv", "--attention", "figures")
    cli("caption", photos, "photos/a.jpg", *options)
    first = Path("figures/a.attention.png").read_bytes()
    both = ("caption", photos, "photos/a.jpg", "photos/sub/a.jpg")
    assert "1 of 2 photos are in" in cli(*both, *options).err
    assert Path("figures/a.attention.png").read_bytes() == first
    assert len(list(Path("figures").iterdir())) == 2
    assert "0 of 2 photos are in" in cli(*both, *options[:2], "--precision", "bfloat16").err


def test_attention_on_a_finished_out_still_draws(photos, cli):
    arguments = ("caption", photos, "photos/a.jpg", "--out", "out.csv")
    cli(*arguments)
    rows, figure = Path("out.csv").read_bytes(), Path("figures/a.attention.png")
    assert cli(*arguments, "--attention", "figures").code == 0
    assert (Path("out.csv").read_bytes(), figure.exists()) == (rows, True)
    first = figure.read_bytes()
    shutil.copy("photos/sub/a.jpg", "photos/a.jpg")
    cli(*arguments)
    cli(*arguments, "--attention", "figures")
    assert figure.read_bytes() != first


@pytest.mark.parametrize(
    ("out", "content"),
    [
        ("mine.csv", "image,caption\na.jpg,mine\n"),
        ("mine.jsonl", '{"image": "a.jpg"}\n'),
        ("one.jsonl", '{"image": "a"}'),
    ],
)
def test_out_leaves_a_users_own_file_alone(photos, cli, out, content):
    Path(out).write_text(content)
    assert cli("caption", photos, "photos", "--out", out).code == 1
    assert Path(out).read_text() == content


def test_usage_errors_exit_2_and_help_loads_no_heavy_library(cli):
    assert [
        cli(*arguments).code for arguments in (["caption"], ["nonsense"], ["fetch"], ["--help"])
    ] == [2, 2, 2, 0]
    script = "import sys, showtell.cli; showtell.cli.parser(); print(*sys.modules)"
    assert not {"numpy", "pydantic"} & set(
        subprocess.check_output([sys.executable, "-c", script], text=True).split()
    )
    script = "import sys, showtell.planning.plan; print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", script], text=True).split()


def test_init_overwrites_nothing(cli):
    Path("my work/config").mkdir(parents=True)
    Path("my work/config/config.yaml").write_text("device: cpu")
    assert cli("init", "my work").code == 0
    assert Path("my work/config/config.yaml").read_text() == "device: cpu"
    assert sorted(os.listdir("my work/profiles")) == ["cluster", "default", "slurm"]
