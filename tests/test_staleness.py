"""Edits that once left a stale result or cost too much, through the command line."""

import json
import os
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import ROOT, Workspace, save_model, unpack_release

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("staleness")]
REPORT, MODEL, STORE = "reports/scenes_tiny.json", "models/scenes_tiny", "features/scenes/tiny.h5"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """It holds its own backbone and word vectors."""
    folder = unpack_release(tmp_path_factory.mktemp("finished"))
    folder.set(models={"tiny": {"scst": {"epochs": 0}}})
    folder.run(REPORT)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return finished.copy(tmp_path / "copy")


def edit_code(folder, file, old, new):
    """From now on the folder runs its own, edited copy of showtell."""
    code = folder.path.parent / "code"
    if not code.exists():
        for name in ("src", "workflow", "profiles", "envs"):
            shutil.copytree(ROOT / name, code / name)
        shutil.copy(ROOT / "Snakefile", code)
    path = code / "src/showtell" / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    folder.environment["PYTHONPATH"] = str(code / "src")


def weights(folder):
    return (folder / MODEL / "weights.safetensors").read_bytes()


def features(folder, store=STORE):
    with h5py.File(folder / store) as file:
        return file["features"][:].astype(float)


def test_forcing_computes_anew(folder):
    before, rows = weights(folder), features(folder)
    edit_code(folder, "nets/meshed.py", "10000 **", "100 **")
    folder.run(MODEL, "--forcerun", "train")
    assert weights(folder) != before
    edit_code(folder, "vision/grids.py", "grid.float()", "grid.float() * 2")
    folder.run(STORE, "--forcerun", "extract_grid")
    np.testing.assert_allclose(features(folder)[:4], 2 * rows[:4], atol=1e-3)
    assert "train" in folder.run("-n", MODEL).jobs()


def test_a_changed_default_is_a_new_run_and_a_new_setting_is_not(folder):
    before = weights(folder)
    edit_code(folder, "config/model.py", "    beta2:", "    novel: int = 3\n    beta2:")
    edit_code(folder, "config/model.py", "    average: Rate = 0", "    average: Rate = 0.0")
    unchanged = folder.run("-n", REPORT).jobs()
    edit_code(folder, "config/model.py", "    average: Rate = 0.0", "    average: Rate = 0.9")
    folder.run(MODEL)
    assert folder.read(f"{MODEL}/model.json")["settings"]["train"]["average"] == 0.9
    assert weights(folder) != before
    assert unchanged == {}


def test_a_raised_revision_gives_new_rows(folder):
    rows = features(folder)
    edit_code(folder, "vision/grids.py", "grid.float()", "grid.float() * 2")
    edit_code(folder, "cache/keys.py", "\nFROZEN_", '\nREVISIONS["extract.grid"] = 99\nFROZEN_')
    folder.run(STORE)
    np.testing.assert_allclose(features(folder)[:4], 2 * rows[:4], atol=1e-3)


def test_a_copy_without_snakemakes_folder_notices_an_edited_caption(folder):
    before, captions = weights(folder), folder / "captions.csv"
    shutil.rmtree(folder / ".snakemake")
    assert folder.run("-n", REPORT).jobs() == {}
    captions.write_text(captions.read_text().replace("There is", "We see a"))
    assert not folder.run(MODEL).jobs().keys() & {"crop", "extract_grid", "store"}
    assert weights(folder) != before


@pytest.mark.parametrize("key", ["weights", "init_from"])
def test_a_replaced_model_folder_gives_a_new_report(folder, key):
    theirs = {"base": "tiny", key: "theirs"}
    if key == "init_from":
        theirs["train"] = {"epochs": 1}
    folder.set(models={"theirs": theirs})
    found = []
    for source in ("tiny", "tiny-soft"):  # copied with their old times, as an archive would be
        shutil.rmtree(folder / "theirs", ignore_errors=True)
        shutil.copytree(folder / f"models/scenes_{source}", folder / "theirs")
        os.utime(folder / "theirs/model.json", (1e9, 1e9))
        folder.run("reports/scenes_theirs.json")
        found += folder.read("reports/scenes_theirs.json")["provenance"]["networks"]
    assert [one["settings"]["network"]["kind"] for one in found] == ["meshed", "attend"]


def test_a_replaced_target_of_a_linked_array_gives_new_rows(folder):
    for name in ("arrays", "links"):
        (folder / name).mkdir()
    for photo in (folder / "source/images").iterdir():
        np.save(folder / f"arrays/{photo.stem}", np.zeros((2, 3)))
    (folder / "links/all").symlink_to(folder / "arrays")
    folder.set(extractors={"mine": {"from": "links"}})
    folder.run(store := "features/scenes/mine.h5")
    old = (path := folder / "arrays/scene-0000.npy").stat()
    np.save(path, np.ones((2, 3)))
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
    folder.run(store)
    assert features(folder, store).sum() == 6


def test_a_backbones_mean_is_part_of_its_identity(folder):
    rows, config = features(folder), folder.read("backbone/config.json")
    config["pretrained_cfg"]["mean"] = [0.1, 0.9, 0.1]
    (folder / "backbone/config.json").write_text(json.dumps(config))
    folder.run(STORE)
    assert np.abs(features(folder) - rows).max() > 0.01
    folder.set(models={"old": {"weights": "old", "extractor": "tiny"}})
    shutil.copytree(folder / MODEL, folder / "old")
    assert "that it was trained with" in folder.run("models/scenes_old", ok=False).err


def test_a_model_keeps_to_its_hub_commit(folder, tmp_path):
    cached, commits = tmp_path / "hub/models--some--backbone", ["a" * 40, "b" * 40]
    for commit in commits:
        shutil.copytree(folder / "backbone", cached / "snapshots" / commit)
    (cached / f"snapshots/{commits[1]}/model.safetensors").write_bytes(b"other weights")
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(commits[0])
    folder.environment |= {"HF_HUB_CACHE": str(cached.parent), "HF_HUB_OFFLINE": "1"}
    folder.set(extractors={"tiny": {"backbone": "some/backbone"}})
    folder.run(MODEL)
    (cached / "refs/main").write_text(commits[1])
    folder.command("caption", MODEL, "source/images/scene-0000.jpg")
    assert folder.read(f"{MODEL}/model.json")["extractor"]["commit"] == commits[0]
    assert "extract_grid" in folder.run("-n", STORE).jobs()


def test_published_results_are_enough(folder):
    for name in ("work", "reports"):
        shutil.rmtree(folder / name)
    assert folder.run(REPORT).jobs().keys() == {"captions", "decode", "predictions", "score"}


def test_a_moved_folder_finds_its_own_backbone_and_word_vectors(folder, tmp_path):
    with (folder / "vectors.txt").open("r+") as file:
        width = len(file.readline().split()) - 1
        file.read()
        file.write("zebra" + " 1" * width + "\n")
    folder.set(models={"vectors": {"train": {"epochs": 1}}})
    folder.run("models/scenes_vectors")
    moved = folder.path.rename(tmp_path / "moved")
    shutil.move(moved / "source/images/scene-0000.jpg", "photo.jpg")
    elsewhere = Workspace(tmp_path / "elsewhere")
    arguments = moved / "models/scenes_vectors", Path("photo.jpg").absolute()
    assert "zebra" in elsewhere.command("caption", *arguments, "--must-say", "zebra").out


def test_clean_keeps_what_the_configured_targets_need(folder):
    folder.set(models={"tiny": {"scst": {"epochs": 1}}})
    folder.run(MODEL)
    for name in ("features", "models", "reports"):
        shutil.rmtree(folder / name)
    folder.command("clean", "--delete")
    log = folder.run(MODEL).err
    assert re.findall(r"extracting [1-9]\d*|\w+ epoch", log) == []


def test_the_page_shows_the_scored_captions_when_glimpses_are_sampled(folder):
    lists = {"images": "source/images", "captions": "captions.csv", "splits": {"test": "all.txt"}}
    (folder / "all.txt").write_text("\n".join(os.listdir(folder / "source/images")))
    words = [f"w{n}" for n in range(30)]
    save_model(folder / "random", "hard", words, features=features(folder).shape[1])
    sampled = {"weights": "random", "extractor": "tiny", "decode": {"glimpse": "sample"}}
    folder.set(datasets={"all": lists | {"metrics": "cider", "shards": 1}}, models={"m": sampled})
    folder.run("reports/all_m.html")
    scored = {p["image_id"]: p["caption"] for p in folder.read("reports/all_m/predictions.json")}
    cards = (folder / "reports/all_m.html").read_text().split('class="card example"')[1:]
    shown = {
        re.search(r'alt="(.*?)"', card)[1]: " ".join(re.findall(r">(w\d+)</span>", card))
        for card in cards
    }
    assert len(shown) >= 24  # and some more, by log-probability
    assert shown.items() <= scored.items()
