"""`caption --out` loses no finished row."""

import csv
import json
import os
import re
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


class Killed(BaseException):
    pass


@pytest.fixture
def run(cli, monkeypatch, tmp_path):
    """A run whose captions name their beam and their photo's content, and which may end early."""
    model, plan = save_model(tmp_path / "model"), {}

    def each(self, items, options, _, first):
        for number, (path,) in enumerate(items):
            if number == plan["after"]:
                if plan["kill"]:  # nothing more is written
                    plan["context"].setattr(CaptionLog, "_rewrite", lambda *_: None)
                raise Killed if plan["kill"] else ShowtellError("its backbone is missing")
            run.captioned.append(f"{Path(path).read_text()} at {options.beam}")
            yield Caption(run.captioned[-1], [], -1.5, True, [], confidence=0.25, unfamiliar=False)

    def run(out, beam=1, folder=".", after=None, kill=False, options=()):
        run.captioned = []
        with monkeypatch.context() as context, chdir(folder), suppress(Killed):
            plan.update(after=after, kill=kill, context=context)
            names = sorted(Path().glob("*.jpg"))
            return cli("caption", model, *names, "--beam", beam, "--out", tmp_path / out, *options)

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


@pytest.mark.slow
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


def rewritten(out, old, new):
    Path(out).write_bytes(Path(out).read_bytes().replace(old.encode(), new.encode()))


@pytest.mark.parametrize("out", ["out.csv", "out.jsonl"])
def test_a_corrected_row_stays_until_overwrite_is_asked_for(run, out):
    for name in ("a.jpg", "b.jpg"):
        Path(name).write_text(name[0])
    run(out)
    rewritten(out, "a at 1", "'tis a heron")
    corrected = next(line for line in Path(out).read_bytes().splitlines() if b"heron" in line)
    assert "warning" not in run(out).err
    assert "a.jpg: changed by hand" in run(out, options=["--sentence"]).err
    assert captions_in(out) == ["'tis a heron", "B at 1."]
    Path("a.jpg").write_text("another")
    assert run(out, beam=2).code == 0
    assert run.captioned == ["b at 2"]
    assert corrected in Path(out).read_bytes().splitlines()
    run(out, beam=2, options=["--overwrite"])
    assert run.captioned == ["another at 2"]
    assert captions_in(out) == ["b at 2", "another at 2"]


@pytest.mark.parametrize(
    ("out", "added"),
    [
        ("out.csv", "b.jpg,mine,,\r\n"),
        ("out.csv", "b.jpg,mine\n"),
        ("out.csv", "b.jpg,mine"),
        ("out.csv", "b.jpg,mine,-1.5,,,{stamp}\r\n"),
        ("out.jsonl", '{"image": "b.jpg", "caption": "mine"}'),
        ("out.jsonl", '{"image": "b.jpg", "caption": "mine", "stamp": "{stamp}"}\n'),
    ],
)
def test_an_added_row_stays_until_overwrite_is_asked_for(run, out, added):
    Path("a.jpg").write_text("a")
    run(out)
    stamp = re.search(r"s[\da-f-]{40,}", Path(out).read_text())[0]
    with open(out, "a", newline="") as file:
        file.write(added.replace("{stamp}", stamp))
    Path("b.jpg").write_text("b")
    Path("c.jpg").write_text("c")
    assert "b.jpg: " in run(out, beam=2).err
    assert captions_in(out) == ["mine", "a at 2", "c at 2"]
    run(out, beam=2, options=["--overwrite"])
    assert captions_in(out) == ["a at 2", "c at 2", "b at 2"]


@pytest.mark.parametrize("out", ["out.csv", "out.jsonl"])
def test_a_row_that_is_cut_off_at_any_byte_is_written_anew(out):
    def write():
        with CaptionLog(Path(out), "0" * 16).open() as written:
            for name in NAMES[:2]:
                figures = {"log_prob": -1.5, "confidence": 0.25, "unfamiliar": False}
                written.add({"image": name, "caption": 'a "café", open', **figures})
        return Path(out).read_bytes()

    for name in NAMES:
        Path(name).write_text(name)
    whole = write()
    last = whole.splitlines(keepends=True)[-1]
    for length in range(len(whole) - len(last), len(whole) - len(last) + len(last.rstrip())):
        Path(out).write_bytes(whole[:length])
        assert write() == whole, whole[:length]


def test_a_correction_that_is_saved_during_a_run_stays(finished):
    with CaptionLog(finished, "0" * 16).open() as written:
        for name in ("a.jpg", "c.jpg"):
            written.add({"image": name, "caption": "new", "log_prob": -1.0})
        rewritten(finished, "c.jpg at 1", "corrected")
    assert captions_in("out.csv") == [
        "'=b, é.jpg at 1",
        "corrected",
        "new",
        "new",
    ]


def test_the_first_releases_rows_stay(run):
    Path("a.jpg").write_text("x")
    Path("out.csv").write_text("image,caption,log_prob,stamp\na.jpg,kept,-1,s0123456789abcdef\n")
    assert "1 of 1 photos are in" in run("out.csv").err
    assert captions_in("out.csv") == ["kept"]


def test_corrected_and_added_rows_stay_when_a_file_gains_columns(run):
    stamp = "s01234567-012345-01234567-0123456789ab-0123456789ab-0123456789ab"
    Path("out.csv").write_text(
        f'image,caption,log_prob,stamp\nx.jpg,"\'=mine, all",-1,{stamp}\ny.jpg,added\n'
    )
    Path("a.jpg").write_text("a")
    assert run("out.csv").code == 0
    header, corrected, added, new = Path("out.csv").read_text("utf-8-sig").splitlines()
    assert header == "image,caption,log_prob,confidence,unfamiliar,stamp"
    assert corrected == f'x.jpg,"\'=mine, all",-1,,,{stamp}'
    assert added == "y.jpg,added"
    assert new.startswith("a.jpg,a at 1,-1.5,0.25,False,s")


def test_figures_that_a_spreadsheet_respelt_are_no_correction(run, finished):
    rewritten(finished, "0.25,False", "0.3,FALSE")
    assert "by hand" not in run("out.csv", beam=2).err
    assert len(run.captioned) == 3
