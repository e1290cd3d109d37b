"""The cache under random edits, and in its corners. Jobs run in this process, to be quick."""

import json
import os
import random
import shutil
import socket
import subprocess
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import ROOT, SNAKEMAKE, build

from showtell import ShowtellError
from showtell.cache.calls import Call
from showtell.commands.stage import is_still_fresh, run_stage
from showtell.config.catalog import Catalog
from showtell.planning.plan import Plan
from showtell.planning.sources import forget_scans
from showtell.training.loop import Trainer
from showtell.vision import row_cache
from showtell.vision.store import Store

pytestmark = pytest.mark.usefixtures("no_java")
QUICK = {"train": {"epochs": 1, "batch": 40}, "scst": {"batch": 24, "beam": 2}}
FOLDERS = ["work", "features", "models", "reports", ".snakemake", "work/saved", "work/scenes"]
RULES = ["crop", "extract_grid", "tokens", "train", "scst", "decode"]
SETTINGS = {
    "rate": lambda n: {"models": {"tiny": {"train": {"rate": n / 100}}}},
    "scst": lambda n: {"models": {"tiny": {"scst": {"rate": n / 1000}}}},
    "beam": lambda n: {"models": {"tiny": {"decode": {"beam": n}}}},
    "grid": lambda n: {"extractors": {"tiny": {"grid": n}}},
    "shards": lambda n: {"datasets": {"scenes": {"shards": n}}},
}
EDITS = [
    *((kind, split) for kind in ("caption", "photo", "new photo") for split in ("train", "test")),
    ("no photo", "train"),
    ("touch", "train"),
    *(("setting", name) for name in SETTINGS),
    *(("delete", name) for name in FOLDERS),
    *(("force", rule) for rule in RULES),
]


@pytest.fixture
def folder(released):
    for name in FOLDERS:
        shutil.rmtree(name, ignore_errors=True)
    released.set(models={"tiny": QUICK})
    return released


def rows_of(split):
    rows = Path("captions.csv").read_text().splitlines()[1:]
    return [row for row in rows if row.endswith(split)]


def edit(folder, kind, what, rng):
    text = before = Path("captions.csv").read_text()
    row = rng.choice(rows_of(what)) if what in ("train", "test") else ""
    photo = Path("source/images", row.split(",")[0])
    if kind == "caption":
        text = text.replace(row, row.replace(" a ", f" a new{rng.randrange(99)} ", 1))
    elif kind == "new photo":
        photo = photo.with_name(f"new-{rng.randrange(10**6)}.jpg")
        text += f"{photo.name},This is a plain colour,{what}\n"
    elif kind == "no photo":
        text = "".join(line for line in text.splitlines(True) if photo.name not in line)
    elif kind == "touch":
        photo.write_bytes(photo.read_bytes())
    elif kind == "setting":
        settings = folder.settings
        while folder.settings == settings:
            folder.set(**SETTINGS[what](rng.randint(1, 3)))
    elif kind == "delete":
        shutil.rmtree(what, ignore_errors=True)
    if kind in ("photo", "new photo"):
        Image.new("RGB", (40, 30), tuple(rng.randbytes(3))).save(photo)
    if text != before or kind == "touch":
        Path("captions.csv").write_text(text)


def build_all():
    return build("score") + build("model") + build("store")


# The data set reads what this rule makes of captions.csv.
USERS_RULE = """
rule prepare:
    input: "captions.csv"
    output: "prepared.csv"
    shell: "cp {input} {output}"
"""
# A job's process hands its arguments to the test's, which has torch loaded and counts the work.
HAND_BACK = """
import json, os, socket, sys
if sys.orig_argv[3:4] == ["stage"]:
    test = socket.socket(socket.AF_UNIX)
    test.connect("jobs.socket")
    test.sendall(json.dumps(sys.orig_argv[4:]).encode())
    os._exit(0 if test.recv(1) else 1)
"""


@pytest.fixture
def snakemake_all(folder, cli, tmp_path, monkeypatch):
    """Runs the real command. Returns the rules whose jobs did not end at once."""
    cli("init", ".")
    with open("Snakefile", "a") as file:
        file.write(USERS_RULE)
    folder.set(datasets={"scenes": {"captions": "prepared.csv"}})
    (tmp_path / "sitecustomize.py").write_text(HAND_BACK)
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT / 'src'}"}
    (programs := Path(os.environ["PATH"])).mkdir()  # no_java has left none
    for name in ("bash", "cp", "which"):
        (programs / name).symlink_to(shutil.which(name, path=os.defpath))
    ran = []

    def do_job(arguments):
        call = Call.read(arguments[0], Path(arguments[2]))
        forget_scans()
        if not is_still_fresh(call):
            run_stage(call, 1)
            ran.append(arguments[0])

    def run(force=()):
        ran.clear()
        targets = ["reports/scenes_tiny.json", "models/scenes_tiny", "features/scenes/tiny.h5"]
        command = [*SNAKEMAKE, *targets, "--cores", "1", *(["--forcerun", *force] if force else [])]
        with socket.create_server("jobs.socket", family=socket.AF_UNIX) as jobs:
            jobs.settimeout(0.05)
            with subprocess.Popen(command, env=environment) as snakemake:
                while snakemake.poll() is None:
                    with suppress(TimeoutError), jobs.accept()[0] as job:
                        do_job(json.loads(job.recv(1 << 16)))
                        job.sendall(b"0")
        os.remove("jobs.socket")
        assert snakemake.returncode == 0
        return list(ran)

    return run


def results():
    with Store(Path("features/scenes/tiny.h5")) as store:
        rows = {name: store.read(name).tobytes() for name in store.names}
    files = [*Path("models/scenes_tiny").glob("[mvh]*.json"), *Path("reports").glob("[!.]*.json")]
    files += Path("reports/scenes_tiny").glob("[!.]*.json")
    texts = {str(file): file.read_text().replace(str(Path.cwd()), "") for file in files}
    return rows | texts | {"weights": Path("models/scenes_tiny/weights.safetensors").read_bytes()}


def inputs(folder):
    """What the rows, each training stage and the report depend on, from the files themselves."""

    def photos(rows):
        return frozenset(Path("source/images", row.split(",")[0]).read_bytes() for row in rows)

    model, grid = folder.settings["models"]["tiny"], folder.settings["extractors"]["tiny"]["grid"]
    seen, every = rows_of(("train", "val")), rows_of("")
    xe = grid, tuple(seen), photos(seen), str(model["train"])
    scst = xe, str(model["scst"])
    whole = scst, tuple(every), photos(every)
    rows = {(grid, photo) for photo in photos(every)}
    return {"rows": rows, "xe": xe, "scst": scst, "model": whole, "all": (whole, str(model))}


@pytest.mark.parametrize("seed", range(int(os.environ.get("SHOWTELL_SEEDS", 1))))
@pytest.mark.slow
def test_after_random_edits_results_are_a_clean_builds_and_nothing_else_was_redone(
    folder, snakemake_all, computed, seed, tmp_path
):
    rng = random.Random(seed)
    clean = {}
    snakemake_all()
    last = inputs(folder)
    runs, saved_rows = {last["xe"], last["scst"]}, {last["xe"][0]: last["rows"]}
    lacks_files = False
    waiting = rng.sample(EDITS, len(EDITS))
    while waiting:
        edits, waiting = waiting[: (count := rng.randint(1, 2))], waiting[count:]
        for kind, what in edits:
            edit(folder, kind, what, rng)
        forced, gone = ([w for k, w in edits if k == kind] for kind in ("force", "delete"))
        if {"work", "work/saved"} & {*gone}:
            runs, saved_rows = set(), {}
        # What was deleted is built again if the user's rule runs, whatever that rule then writes.
        lacks_files = lacks_files or bool(gone)
        rule_is_due = os.path.getmtime("captions.csv") > os.path.getmtime("prepared.csv")
        in_doubt = lacks_files and rule_is_due
        now = inputs(folder)
        computed.clear()
        jobs = snakemake_all(forced)

        kept = saved_rows.get(now["xe"][0], set()) | (set() if "features" in gone else last["rows"])
        anew = {"crop", "extract_grid"} & {*forced}
        assert computed.count("photo") == len(now["rows"] - (set() if anew else kept)), edits
        vouched = now["model"] == last["model"] and "models" not in gone and {*forced} <= {"decode"}
        vouched = vouched and not in_doubt
        for stage, rule in (("xe", "train"), ("scst", "scst")):
            if rule in forced or now[stage] in runs or vouched:
                assert computed.count(stage) == (rule in forced), edits
        if now["all"] == last["all"] and not (
            forced or in_doubt or {*gone} & {"features", "models", "reports"}
        ):
            assert jobs == [], edits
        assert build_all() == [], edits
        runs |= {now[stage] for stage in ("xe", "scst") if stage in computed}
        if "extract_grid" in jobs:
            saved_rows[now["xe"][0]] = now["rows"]

        if now["all"] not in clean:
            made = shutil.ignore_patterns(*FOLDERS)
            with chdir(shutil.copytree(".", tmp_path / f"clean-{len(clean)}", ignore=made)):
                shutil.copy("captions.csv", "prepared.csv")
                build_all()
                clean[now["all"]] = results()
        assert results() == clean[now["all"]], edits
        last = now


def test_a_forced_run_that_was_killed_keeps_the_old_model_and_goes_on(folder, logs, monkeypatch):
    folder.set(save_seconds=0, models={"tiny": {"train": {"epochs": 2}}})
    build("model")
    before, real = results(), Trainer.step
    for again in ((), ["train"]):  # with or without the flag

        def step(self, batch):
            assert self.at.step < 4, "killed"
            real(self, batch)

        with monkeypatch.context() as patch, pytest.raises(AssertionError, match="killed"):
            patch.setattr(Trainer, "step", step)
            build("model", ["train"])
        assert results() == before
        logs.clear()
        build("model", again)
        assert "going on from step 4" in logs.text
        assert (build("model"), results()) == ([], before)


def test_a_forced_extraction_that_was_killed_goes_on(folder, computed, monkeypatch):
    monkeypatch.setattr(row_cache, "PART_IMAGES", 8)
    build("store")
    real = row_cache.RowCache._write_part

    def write_one(self, images):
        real(self, images)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(row_cache.RowCache, "_write_part", write_one)
        build("store", ["extract_grid"])
    computed.clear()
    build("store")
    assert computed == ["photo"] * 22


def test_a_model_that_shares_a_forced_run_follows_it(folder):
    folder.set(models={"wide": {"base": "tiny", "decode": {"beam": 7}}})
    build("model")
    assert build("model", model="wide") == ["model"]
    build("model", ["scst"])
    assert build("model", model="wide") == ["model"]


def test_a_new_beam_after_deleting_the_work_trains_nothing(folder):
    build("model")
    shutil.rmtree("work")
    wide = {"base": "tiny", "decode": {"beam": 7}}
    folder.set(models={"wide": wide, "tiny": {"decode": {"beam": 2}}})
    assert build("model", model="wide") == ["captions", "model"]  # for the confidence
    assert build("model", model="tiny") == ["model"]
    assert folder.read("models/scenes_wide/model.json")["settings"]["decode"]["beam"] == 7


def test_the_latest_forced_weights_stand_in_for_a_deleted_run(folder):
    build("model")
    shutil.copytree("models/scenes_tiny", "models/scenes_backup")
    build("model", ["scst"])
    forced = folder.read("models/scenes_tiny/work.json")["forced_at"]
    shutil.rmtree("work")
    folder.set(models={"tiny": {"decode": {"beam": 2}}})
    assert build("model") == ["captions", "model"]
    assert folder.read("models/scenes_tiny/work.json")["forced_at"] == forced


def test_deleting_a_source_does_not_hide_that_it_had_changed(folder):
    folder.set(extractors={"mine": {"from": "arrays"}}, models={"tiny": {"extractor": "mine"}})
    for value, target in ((1, {"rule": "model"}), (2, {"rule": "store", "extractor": "mine"})):
        write_arrays(np.full((2, 4), value))
        build(**target)
    shutil.rmtree("arrays")
    assert build("model") == ["train", "scst", "model"]


def write_arrays(rows):
    Path("arrays").mkdir(exist_ok=True)
    for number, photo in enumerate(sorted(Path("source/images").iterdir())):
        np.save(f"arrays/{photo.stem}", rows + number / 32)  # equal ones would be copies


def test_a_job_refuses_inputs_that_other_settings_made(folder):
    build("model")
    folder.set(models={"tiny": {"train": {"rate": 0.5}}})  # while a cluster's job is waiting
    plan = Plan(Catalog.here({}))
    job = plan.job("decode", {"dataset": "scenes", "model": "tiny", "split": "test"})
    with pytest.raises(ShowtellError, match="models/scenes_tiny has changed since this job"):
        run_stage(plan.call(job), 1)


def test_clean_keeps_the_runs_under_a_model_until_it_is_replaced(folder, cli, monkeypatch):
    def states():
        return sorted(line[:10].strip() for line in cli("clean").out.splitlines() if "/xe/" in line)

    build("model")
    edit(folder, "caption", "train", random.Random(0))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "step", lambda *_: 1 / 0)
        build("model")
    assert states() == ["in use", "unfinished"]
    build("model")
    assert states() == ["in use", "unused"]
    Path("source").rename("unmounted")
    assert states() == ["in use", "in use"]


def test_data_that_has_moved_is_the_same_data(folder):
    build("model")
    Path("source").rename("elsewhere")
    folder.set(datasets={"scenes": {"images": "elsewhere/images"}})
    assert build("model") == []


def test_a_result_that_was_edited_by_hand_is_made_again(folder):
    build()
    before = results()
    Path("reports/scenes_tiny.json").write_text("{}")
    assert (build(), results()) == (["score"], before)


def test_own_files_are_watched_beside_downloads_that_were_deleted(folder, server):
    names = [f"scene-000{n}.jpg" for n in range(6)]
    tokens = "".join(f"{name}#0\tA shape\n" for name in names)
    shutil.make_archive(server.folder / "text", "zip", write_flickr(tokens, names))
    own = {"images": "source/images", "layout": "flickr8k", "splits": {"test": "mine.txt"}}
    own["downloads"] = {"text": {"url": f"{server.url}/text.zip", "holds": "captions"}}
    folder.set(datasets={"own": own})
    Path("mine.txt").write_text(names[0])
    build("store", dataset="own")
    for change in (
        lambda: Path("mine.txt").write_text(names[1]),
        lambda: Image.new("RGB", (9, 9)).save(f"source/images/{names[1]}"),
    ):
        shutil.rmtree("downloads")
        assert build("store", dataset="own") == []
        change()
        assert "store" in build("store", dataset="own")


def write_flickr(tokens, names):
    (path := Path("published")).mkdir()
    (path / "Flickr8k.token.txt").write_text(tokens)
    for split, name in zip(("train", "dev", "test"), names, strict=False):
        (path / f"Flickr_8k.{split}Images.txt").write_text(name)
    return path


def test_an_imported_grid_that_is_cut_is_warned_of(folder, logs):
    write_arrays(np.ones((196, 4)))
    cut = {"extractor": "mine", "network": {"rows": 50}, "scst": {"epochs": 0}}
    folder.set(extractors={"mine": {"from": "arrays"}}, models={"tiny": cut})
    build()
    (warning,) = [w for w in folder.read("reports/scenes_tiny.json")["warnings"] if "196 rows" in w]
    assert "first 50" in warning
    assert logs.text.index(warning) < logs.text.index("xe epoch")


def test_a_model_that_is_made_from_itself_is_refused(folder):
    folder.set(models={"loop": {"base": "tiny", "init_from": "models/scenes_loop"}})
    with pytest.raises(ShowtellError, match="made from itself"):
        build(model="loop")
