"""`caption --out` loses no finished row."""

import csv
import json
import os
import shutil
from contextlib import chdir, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import save_model

from showtell import Caption, ShowtellError
from showtell.decoding import photos
from showtell.decoding.caption_log import CaptionLog
from showtell.io.files import digest, file_digest
from showtell.model_folder.folder import ModelFolder


class Killed(BaseException):
    pass


@pytest.fixture
def run(cli, monkeypatch, tmp_path):
    """A run whose captions name their beam and their photo's content, and which may end early."""
    model, plan = save_model(tmp_path / "model"), {}

    def each(self, paths, options, _):
        for number, path in enumerate(paths):
            if number == plan["after"]:
                if plan["kill"]:  # nothing more is written
                    plan["context"].setattr(CaptionLog, "_replace", lambda *_: None)
                raise Killed if plan["kill"] else ShowtellError("its backbone is missing")
            run.captioned.append(f"{Path(path).read_text()} at {options.beam}")
            yield Caption(run.captioned[-1], [], -1.5, True, [])

    def run(out, beam=1, folder=".", after=None, kill=False):
        run.captioned = []
        with monkeypatch.context() as context, chdir(folder), suppress(Killed):
            plan.update(after=after, kill=kill, context=context)
            names = sorted(Path().glob("*.jpg"))
            return cli("caption", model, *names, "--beam", beam, "--out", tmp_path / out)

    monkeypatch.setattr(photos.PhotoCaptioner, "each", each)
    return run


def captions_in(out):
    if not Path(out).exists():
        return []
    with open(out, encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file) if out.endswith("csv") else map(json.loads, file)
        return [row["caption"] for row in rows]


FOLDERS, NAMES = ["monday", "tuesday"], ["a.jpg", "=b, é.jpg", "c.jpg"]
folders = st.sampled_from(FOLDERS)
events = st.one_of(
    st.tuples(
        st.just("run"), folders, st.integers(1, 2), st.none() | st.integers(0, 2), st.booleans()
    ),
    st.tuples(st.sampled_from(["touch", "change"]), folders, st.sampled_from(NAMES)),
)


@pytest.mark.parametrize("out", ["out.csv", "out.jsonl"])
@settings(max_examples=25)
@given(st.lists(events, min_size=3, max_size=9))
def test_no_order_of_runs_kills_and_changes_loses_a_row(run, out, events):
    Path(out).unlink(missing_ok=True)
    files = [Path(folder, name) for folder in FOLDERS for name in NAMES]
    for number, file in enumerate(files):
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"photo{number} first")
    for step, (kind, folder, *rest) in enumerate(events):
        if kind == "run":
            before = set(captions_in(out))
            run(out, rest[0], folder, *rest[1:])
            after = set(captions_in(out))
            assert after >= set(run.captioned)
            for gone in before - after:  # only for a row of the same photo, as it is now
                photo = files[int(gone[5])]
                assert photo.parent.name == folder
                assert f"{photo.read_text()} at {rest[0]}" in after
        elif kind == "touch":
            os.utime(Path(folder, rest[0]), (step, step))
        else:
            file = Path(folder, rest[0])
            file.write_text(f"{file.read_text().split()[0]} version{step}")
    for folder in FOLDERS:
        assert run(out, 1, folder).code == 0
    assert sorted(captions_in(out)) == [f"{file.read_text()} at 1" for file in files]


@pytest.fixture
def finished(run):
    for name in NAMES:
        Path(name).write_text(name)
    run("out.csv")
    return Path("out.csv")


def test_touched_or_moved_photos_are_not_captioned_again(run, finished):
    os.utime("a.jpg", (5, 5))
    Path("moved").mkdir()
    for name in NAMES:
        shutil.copy(name, "moved")
    for folder in (".", "moved"):
        assert "3 of 3 photos are in" in run("out.csv", folder=folder).err
    assert len(captions_in("out.csv")) == 3


def test_a_failing_model_leaves_the_file_as_it_is(run, finished):
    before = finished.read_bytes()
    assert run("out.csv", beam=2, after=0).code == 1
    assert finished.read_bytes() == before


def test_a_spreadsheets_copy_with_a_corrected_caption_goes_on(run, finished):
    text = finished.read_text("utf-8-sig").replace("c.jpg at 1", "corrected").replace("'=", "=")
    finished.write_text(text.rstrip(), "utf-8")
    Path("d.jpg").write_text("new")
    assert run("out.csv").code == 0
    assert captions_in("out.csv") == ["=b, é.jpg at 1", "a.jpg at 1", "corrected", "new at 1"]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(",", ";").encode(),
        lambda text: text.encode("cp1252"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", ",note\n").encode(),
        lambda text: text.replace("\na.jpg", "\nmy remark\na.jpg").encode(),
    ],
)
def test_a_copy_that_cannot_be_continued_is_left_as_it_is(run, finished, save):
    finished.write_bytes(saved := save(finished.read_text("utf-8-sig")))
    assert "left as it is" in run("out.csv", beam=2).err
    assert finished.read_bytes() == saved


def test_the_first_releases_rows_still_count(run):
    Path("a.jpg").write_text("x")
    decode = {"beam": 5, "steps": "auto", "length_penalty": 0.0, "collapse_repeats": False}
    decode |= {"allow_unknown": False, "glimpse": "expectation", "precision": "float32"}
    weights = file_digest(ModelFolder.open("model").path / "weights.safetensors")
    how, status = digest([[weights], decode | {"constraints": None}, 1, []]), os.stat("a.jpg")
    stamp = "s" + digest([how, [status.st_size, status.st_mtime_ns]])
    Path("out.csv").write_text(f"image,caption,log_prob,stamp\na.jpg,kept,-1,{stamp}\n")
    assert "1 of 1 photos are in" in run("out.csv").err
    assert captions_in("out.csv") == ["kept"]
