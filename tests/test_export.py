"""Exports: that they caption as the model does, and hold nothing of its training data."""

import csv
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from contextlib import chdir
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import timm
from PIL import Image
from support import ROOT, TINY, Workspace, build, need, save_model, write_frcnn_weights

from showtell import Captioner
from showtell.config.data import Extractor
from showtell.export import checks
from showtell.io.files import file_digest, read_json, write_json
from showtell.vision.identity import identify
from showtell.vision.store import Store

MODEL = "models/scenes_tiny"
TEXT = "Mrs Quibble has a lesion on her left lung"
NAME = "quibble-1961-07-04.jpg"
FOLDER = "ward-nine"
GRID = {"name": "grid", "sha256": "0", "settings": {"backbone": "some/model"}}


@pytest.fixture(scope="module")
def clinic(tmp_path_factory, backbone):
    """A working folder with secrets in its captions, names, paths and backbone. Read-only."""
    folder = Workspace(tmp_path_factory.mktemp("clinic") / FOLDER)
    own = shutil.copytree(backbone, folder / "backbone")
    weights = safetensors.torch.load((own / "model.safetensors").read_bytes())
    safetensors.torch.save_file(weights, own / "model.safetensors", {"tuned_on": NAME})
    (own / "README.md").write_text(f"---\nlicense: cc-by-nc-4.0\n---\n{TEXT}")
    config = read_json(own / "config.json") | {"_name_or_path": str(own)}
    config["pretrained_cfg"].pop("license", None)
    write_json(own / "config.json", config)

    folder.describe_scenes(own, 20)
    Image.effect_mandelbrot((64, 64), (-2, -1, 1, 1), 50).save(folder / "source/images" / NAME)
    with (folder / "captions.csv").open("a", newline="") as file:
        csv.writer(file).writerows([(NAME, TEXT, "train"), (f"lost-{NAME}", TEXT, "test")])
    folder.set(
        datasets={"scenes": {"skip_bad_images": True, "window": [0, 4095]}},
        models={"choosy": TINY | {"decode": {"consensus": 4}}},
    )
    with chdir(folder.path):
        build()
        build("model", model="choosy")
    return folder


def secrets_in(export, clinic):
    """The kinds of secret that any byte of the export holds."""
    with (clinic / "captions.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    photos = list((clinic / "source/images").iterdir())
    store = Store(clinic / "features/scenes/tiny.h5")
    summary = store.read(NAME)[-1]
    places = [FOLDER, clinic.path.parent, ROOT, sys.prefix, export.absolute().parent]
    words = {
        "text": [row["caption"].rstrip(".") for row in rows],
        "name": [Path(row["image"]).stem for row in rows],
        "digest": [file_digest(photo)[:16] for photo in photos],
        "path": [*map(str, places)],
    }
    files = [file for file in export.rglob("*") if file.is_file()]
    everything = b"".join(bytes(file.relative_to(export)) + file.read_bytes() for file in files)
    lowered = everything.lower()
    found = {
        kind
        for kind, secrets in words.items()
        for secret in secrets
        for encoding in ("utf-8", "utf-16-le")
        if secret.lower().encode(encoding) in lowered
    }
    if any(summary.astype(kind).tobytes() in everything for kind in ("f2", "f4")):
        found.add("embedding")
    return found


def odd_photos(clinic):
    """Scenes that are turned, transparent, in CMYK and of 16 bits."""
    scenes = [Image.open(clinic / f"source/images/scene-000{i}.jpg") for i in range(5)]
    exif = Image.Exif()
    exif[0x0112] = 6
    scenes[0].resize((300, 200)).save("turned ü.jpg", exif=exif)
    scenes[1].putalpha(Image.linear_gradient("L").resize(scenes[1].size))
    scenes[1].save("clear.png")
    scenes[2].convert("CMYK").save("print.jpg")
    Image.fromarray(np.asarray(scenes[3].convert("L")).astype(np.uint16) * 9).save("deep.png")
    scenes[4].resize((90, 400)).save("tall.webp")
    return ["turned ü.jpg", "clear.png", "print.jpg", "deep.png", "tall.webp"]


def test_a_folder_captions_alone_and_holds_no_secret(clinic, cli, tmp_path):
    photos = odd_photos(clinic)
    expected = Captioner.load(clinic / MODEL).caption(photos)
    assert expected[0].confidence is not None
    result = cli("export", clinic / MODEL, "--out", "made")
    assert result.code == 0, result.err
    assert "own caption for 6 of 6 photos" in result.out
    assert secrets_in(Path("made"), clinic) == set()

    moved = Path("made").rename("moved")
    hidden = clinic.path.rename(clinic.path.with_name("gone"))
    try:
        assert Captioner.load(moved).caption(photos) == expected
    finally:
        hidden.rename(clinic.path)

    report = clinic.read("reports/scenes_tiny.json")
    assert FOLDER in json.dumps(report)
    card = huggingface_hub.ModelCard.load(moved / "README.md")
    assert card.data.pipeline_tag == "image-to-text"
    assert card.data.eval_results[0].metric_value == round(100 * report["metrics"]["CIDEr"], 1)
    low, high = (100 * end for end in report["intervals"]["CIDEr"])
    for fact in (f"| {low:.1f} to {high:.1f} |", "17 photos", "cc-by-nc-4.0", "can repeat what it"):
        assert fact in card.text


def test_a_consensus_leaves_only_with_the_flag(clinic, cli, logs):
    export = ["export", clinic / "models/scenes_choosy", "--out", "made"]
    result = cli(*export)
    assert result.code == 1
    for way in ("every training caption", "consensus: 0", "m2-fast", "--allow-private"):
        assert way in result.err + logs.text
    assert not Path("made").exists()

    assert cli(*export, "--allow-private").code == 0
    assert secrets_in(Path("made"), clinic) >= {"text", "digest", "embedding"}
    assert "It holds every training caption" in Path("made/README.md").read_text()


def test_the_search_for_secrets_finds_those_of_a_plain_copy(clinic):
    shutil.copytree(clinic / MODEL, "copy")
    shutil.copytree(clinic / "backbone", "copy/backbone")
    assert secrets_in(Path("copy"), clinic) >= {"text", "name", "digest", "path"}


@pytest.mark.slow
def test_an_own_network_and_an_ensemble_travel(clinic, cli, tmp_path):
    folder = clinic.copy(tmp_path / "work")
    mine = TINY | {"network": {"source": "mine.py:UpDown", "options": {"width": 16}}}
    folder.set(models={"mine": mine | {"train": {"epochs": 1}}})
    folder.set(models={"both": {"ensemble": ["tiny", "mine"]}})
    code = Path(shutil.copy(ROOT / "examples/updown.py", folder / "mine.py"))
    photo = clinic / "source/images" / NAME
    with chdir(folder.path):
        build("model", model="both")
        expected = cli(
            "caption", "models/scenes_both", photo, "--json", "--network", "mine.py:UpDown"
        )
        assert cli("export", "models/scenes_both", "--out", "../made").code == 0
        code.write_text(f"{code.read_text()}\nDATA = '{folder.path}/source'\n")
        for more, cause in (
            ([], "has changed"),
            (["--network", "mine.py:UpDown"], "mine.py, line"),
        ):
            assert cause in cli("export", "models/scenes_both", "--out", "other", *more).err
    shutil.rmtree(folder.path)
    assert secrets_in(Path("made"), clinic) == set()
    assert "--network parts/1/mine.py:UpDown" in Path("made/README.md").read_text()
    found = cli("caption", "made", photo, "--json", "--network", "made/parts/1/mine.py:UpDown")
    assert found.lines() == expected.lines() != []


@pytest.mark.slow
def test_a_detector_and_word_vectors_travel(clinic, cli):
    (private := Path(FOLDER).absolute()).mkdir()
    write_frcnn_weights(private / "tuned.pth")
    (private / "words.txt").write_text("zebra 1 0 0\n")
    regions = {"short_side": 32, "proposals": 5}
    settings = Extractor(detector="frcnn", weights=str(private / "tuned.pth"), regions=regions)
    vectors = {"vector_width": 3, "vectors_source": str(private / "words.txt")}
    save_model(private / "model", extractor=identify("mine", settings), features=1024, **vectors)
    photo = clinic / "source/images" / NAME
    expected = Captioner.load(private / "model").caption(photo, must_say=["zebra"])
    assert cli("export", private / "model", "--out", "made", "--photos", photo).code == 0
    shutil.rmtree(private)
    assert Captioner.load("made").caption(photo, must_say=["zebra"]) == expected
    os.truncate("made/parts/0.safetensors", 10**6)  # only tensors follow, which are slow to search
    assert secrets_in(Path("made"), clinic) == set()


@pytest.mark.slow
def test_a_folder_can_be_fine_tuned_with_its_own_backbone(clinic, cli):
    assert cli("export", clinic / MODEL, "--out", "made").code == 0
    folder = Workspace(Path.cwd())
    folder.describe_scenes("made/parts/0", 10)
    folder.set(models={"tuned": {"base": "tiny", "init_from": "made", "train": {"epochs": 1}}})
    assert "train" in build("model", model="tuned")


@pytest.mark.parametrize(
    ("card", "reason"),
    [
        ({"extractor": {"name": "detr", "settings": {"detector": "detr"}}}, "no grid extractor"),
        ({"extractor": {"name": "made-up"}}, "no grid extractor"),
        ({"decode": {"consensus": 4}}, "m2-fast"),
        ({"decode": {"constraints": {"detector": "detr"}}}, "needs a detector"),
        ({"network": "hard", "decode": {"glimpse": "sample"}}, "at random"),
        ({"photos": 2}, "several photos"),
    ],
)
def test_what_onnx_cannot_cover_is_refused_before_any_work(cli, card, reason):
    save_model(Path("model"), **{"extractor": GRID} | card)
    Path("model/weights.safetensors").unlink()
    result = cli("export", "model", "--out", "made", "--format", "onnx", "--allow-private")
    assert (result.code, os.listdir()) == (1, ["model"])
    assert reason in result.err


def test_bad_arguments_cost_nothing(clinic, cli):
    Path("taken").mkdir()
    Path("taken/notes.txt").write_text("mine")
    report = clinic.read("reports/scenes_tiny.json")
    write_json(Path("taken/part.json"), report | {"intervals": {}})
    report["provenance"]["decode"]["beam"] = 1
    write_json(Path("taken/greedy.json"), report)
    for options, cause in {
        ("--out", "taken"): "is there already",
        ("--out", "made", "--photos", "taken/notes.txt"): "not a readable image",
        ("--out", "made", "--report", "taken/notes.txt"): "damaged",
        ("--out", "made", "--report", "taken/part.json"): "not a whole report",
        ("--out", "made", "--report", "taken/greedy.json"): "another search",
        ("--out", "made", "--format", "onnx", "--int8"): "your own --photos",
        ("--out", "made", "--int8", "--photos", "taken/notes.txt"): "--format onnx",
    }.items():
        result = cli("export", clinic / MODEL, *options)
        assert (result.code, os.listdir()) == (1, ["taken"])
        assert cause in result.err


def test_an_export_that_captions_otherwise_is_not_kept(clinic, cli, monkeypatch):
    def blurred(folder):
        weights = safetensors.torch.load_file(folder.path / "weights.safetensors")
        return safetensors.torch.save({name: 0.9 * value for name, value in weights.items()})

    monkeypatch.setattr("showtell.export.folder._weights", blurred)
    result = cli("export", clinic / MODEL, "--out", "made")
    assert (result.code, os.listdir()) == (1, [])
    assert "does not caption as the model does" in result.err


@pytest.fixture
def bare_python(tmp_path):
    """A new environment with onnxruntime, NumPy and Pillow alone, and no network."""
    need(
        os.environ.get("SHOWTELL_SYSTEM_TESTS"),
        "cuts the network; set SHOWTELL_SYSTEM_TESTS as root",
    )
    venv.create(place := tmp_path / "bare", symlinks=True)
    (packages,) = place.glob("lib/*/site-packages")
    for name in ("onnxruntime", "numpy", "numpy.libs", "PIL", "pillow.libs"):
        (packages / name).symlink_to(Path(sysconfig.get_path("platlib"), name))
    python = ["unshare", "--net", place / "bin/python", "-I"]
    assert subprocess.run([*python, "-c", "import torch"], capture_output=True).returncode
    return python


@pytest.mark.slow
@pytest.mark.parametrize("model", ["tiny", "soft"])
def test_onnx_captions_in_a_bare_environment(clinic, cli, bare_python, tmp_path, model):
    folder = clinic.copy(tmp_path / FOLDER)
    network = {"embedding": 8, "lstm": 12, "attention_width": 8}
    soft = {"base": "soft-small", "extractor": "tiny", "network": network, "train": {"epochs": 3}}
    folder.set(models={"soft": soft})
    with chdir(folder.path):
        build(model=model)
    path = folder / f"models/scenes_{model}"
    photos = odd_photos(clinic)
    expected = Captioner.load(path).caption(photos)
    result = cli("export", path, "--out", "made", "--format", "onnx")
    assert result.code == 0, result.err
    shutil.rmtree(folder.path)

    Path("empty.jpg").touch()
    command = [*bare_python, "made/caption.py", "empty.jpg", *photos, "lost.jpg"]
    (home := tmp_path / "home").mkdir()
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)
    assert os.listdir(home) == []  # where onnxruntime's telemetry would keep its events
    assert done.stdout == "".join(f"{p}\t{c.text}\n" for p, c in zip(photos, expected, strict=True))
    assert done.returncode == 1
    assert [line.split(": ")[1] for line in done.stderr.splitlines()] == ["empty.jpg", "lost.jpg"]
    found = [said.log_prob for said in checks.said_by_script(Path("made"), photos)]
    assert found == pytest.approx([caption.log_prob for caption in expected], abs=2e-3)
    assert secrets_in(Path("made"), clinic) == set()


@pytest.mark.slow
def test_int8_shrinks_a_transformer_and_says_so(clinic, cli, tmp_path):
    folder = clinic.copy(tmp_path / FOLDER)
    vit = timm.create_model("test_vit")
    timm.models._hub.save_for_hf(vit, folder / "vit", safe_serialization=True)
    crop = {"fit": "whole", "size": 160}
    folder.set(extractors={"tiny": {"backbone": str(folder / "vit"), "crop": crop}})
    with chdir(folder.path):
        build()
    photos = odd_photos(clinic)
    options = ["--format", "onnx", "--int8", "--photos", *photos]
    result = cli("export", folder / MODEL, "--out", "made", *options)
    assert result.code == 0, result.err

    expected = Captioner.load(folder / MODEL).caption(photos)
    found = checks.said_by_script(Path("made"), photos)
    pairs = list(zip(expected, found, strict=True))
    assert f"for {sum(a.text == b.caption for a, b in pairs)} of 5 photos" in result.out
    assert all(0 < abs(a.log_prob - b.log_prob) < 1 for a, b in pairs)
    size = sum(file.stat().st_size for file in Path("made").glob("backbone.*"))
    assert size < 0.6 * (folder / "vit/model.safetensors").stat().st_size
    assert "turned into int8" in Path("made/README.md").read_text()
    assert secrets_in(Path("made"), clinic) == set()

    result = cli("export", clinic / MODEL, "--out", "convolutional", *options)
    assert (result.code, Path("convolutional").exists()) == (1, False)
    assert "this backbone has none" in result.err
