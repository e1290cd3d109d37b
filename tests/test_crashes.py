"""Kills and full disks. SHOWTELL_KILLS sets how many kills there are."""

import contextlib
import os
import random
import signal
import subprocess
import time

import pytest
from support import ATTEND, TINY, Workspace

from showtell.commands.stage import run_stage
from showtell.config.catalog import Catalog
from showtell.planning.plan import Plan

pytestmark = pytest.mark.slow
# Each stage's target, and the line of its log after which a kill is timed.
STAGES = {
    "features/scenes/tiny.h5": "running on",
    "models/scenes_xe": "xe epoch",
    "models/scenes_hard": "xe epoch",
    "models/scenes_tiny": "scst epoch",
}


def described(path, backbone, count):
    folder = Workspace(path)
    folder.describe_scenes(backbone, count)
    train = {"epochs": 6, "batch": 80}
    folder.set(
        models={
            "tiny": {"train": train, "scst": {"epochs": 4, "batch": 40, "rate": 1e-3, "beam": 2}},
            "xe": {"base": "tiny", "scst": {"epochs": 0}},
            "hard": TINY | {"base": "hard-small", "network": ATTEND, "train": train},
        },
        save_seconds=0.2,
    )
    return folder


def kill_during(folder, target, cue, delay):
    """SIGKILL to Snakemake and all its jobs. Returns what they had logged."""
    command = [*folder.showtell, "run", target, "--cores", "2", "--max-threads", "1"]
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, cwd=folder.path, **options) as run:
        log = ""
        while cue not in log and (line := run.stderr.readline()):
            log += line
        time.sleep(delay)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(run.pid, signal.SIGKILL)
        log += run.stderr.read()
    assert run.returncode in (0, -signal.SIGKILL), log
    return log, run.returncode != 0


def test_a_run_killed_at_random_ends_with_the_same_bytes(backbone, tmp_path):
    kills = int(os.environ.get("SHOWTELL_KILLS", 4))
    whole, broken = (described(tmp_path / name, backbone, 600) for name in ("whole", "broken"))
    for folder in (whole, broken):  # longer, so that every kill finds its stage at work
        longer = {"epochs": 3 * kills // 2}
        folder.set(
            models={"tiny": {"train": longer, "scst": {"epochs": kills}}, "hard": {"train": longer}}
        )
    targets = [f"reports/scenes_{model}/predictions.json" for model in ("xe", "hard", "tiny")]
    whole.run(*targets)

    rng, landed, logs = random.Random(0), 0, ""
    for number, (target, cue) in enumerate(STAGES.items(), 1):
        killed = True
        while killed and landed < kills * number // len(STAGES):  # the next takes what is left
            log, killed = kill_during(
                broken, target, cue, rng.uniform(0, 3 if "h5" in target else 0.6)
            )
            landed, logs = landed + killed, logs + log
    logs += broken.run(*targets).err
    print(
        f"{landed} kills landed; {logs.count('going on from step')} runs went on from a saved step"
    )
    assert landed == kills
    assert "going on from step" in logs
    weights = [f"models/scenes_{model}/weights.safetensors" for model in ("xe", "hard", "tiny")]
    assert [
        f for f in targets + weights if (broken / f).read_bytes() != (whole / f).read_bytes()
    ] == []


# A rule for each kind of writer: JSON, crops, rows, a store, a run, a folder, arrays and a page.
WRITERS = ["captions", "crop", "extract_grid", "store", "train", "model", "decode", "page"]


def test_a_full_disk_is_told_and_survived_by_each_kind_of_writer(
    small_disk, backbone, tmp_path, monkeypatch
):
    folder = described(tmp_path / "work", backbone, 40)
    for name in ("work", "features", "models", "reports"):
        (small_disk / name).mkdir()
        (small_disk / name / ".keep").touch()  # Snakemake cannot prune an empty, linked folder
        (folder / name).symlink_to(small_disk / name)
    monkeypatch.chdir(folder.path)
    plan = Plan(Catalog.here())
    jobs = plan.due(plan.job_at("reports/scenes_xe.html"), {}).values()
    assert {job.rule for job in jobs} > set(WRITERS)
    for job in jobs:
        if job.rule in WRITERS:
            space = os.statvfs(small_disk)
            # HDF5 fails in other ways once it has begun than when it cannot begin.
            spare = 16_384 if job.rule in ("crop", "store") else 0
            (small_disk / "filler").write_bytes(bytes(space.f_bavail * space.f_frsize - spare))
            # Without hooks, the check before the run does not come first.
            assert "the disk is full" in folder.run(job.out, "--no-hooks", ok=False).err, job.rule
            assert not job.out.exists()
            (small_disk / "filler").unlink()
        run_stage(plan.call(job), 1)
    assert folder.read("reports/scenes_xe.json")["images"] == 4
    assert folder.run("reports/scenes_xe.html").jobs() == {}
