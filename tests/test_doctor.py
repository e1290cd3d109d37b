import json
import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import Workspace, fake_program, need

from showtell.planning import checks

TARGET = "reports/scenes_tiny.json"
PATIENCE = 120  # seconds; beside other tests, importing torch can outlast a check


@pytest.fixture
def doctor(cli, monkeypatch, request):
    """Gives the exit code, and what is not well. Only the slow tests wait for a child's torch."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(checks, "torch", lambda device: [])
    monkeypatch.setattr(checks, "SECONDS", PATIENCE)
    monkeypatch.setenv("PATH", fake_program("java", """echo 'openjdk version "21"' >&2"""))

    def run(*arguments):
        code, out, _ = cli("doctor", "--json", *arguments)
        report = json.loads(out)
        assert report["ok"] == (code == 0)
        unwell = [one for one in report["findings"] if one["status"] != "ok"]
        assert all(one["remedy"] for one in unwell)
        return code, {
            (one["check"], one["status"]): f"{one['detail']} {one['remedy']}" for one in unwell
        }

    return run


def test_a_sound_machine_and_folder(released, doctor, cli):
    assert doctor(TARGET, "models/scenes_tiny/") == (0, {})
    assert "ok       locks: they work." in cli("doctor").out


def test_no_java_and_a_broken_one_cost_only_metrics(released, doctor, monkeypatch):
    broken = fake_program("java", "echo Unable to locate a Java Runtime. >&2; exit 1")
    for path, cause in ((broken, "Unable to locate"), ("nothing", "not found")):
        monkeypatch.setenv("PATH", path)
        code, found = doctor(TARGET)
        assert (code, cause in found["java", "warning"]) == (0, True)


def test_wrong_targets_and_settings(released, doctor):
    code, found = doctor("reports/scenes_tinny.json", "report.json")
    assert (code, len(found)) == (1, 2)
    assert "did you mean 'tiny'" in found["reports/scenes_tinny.json", "problem"]
    released.set(device="gpu")
    assert list(doctor(TARGET)[1]) == [("settings", "problem")]


@pytest.fixture
def coco(server, tmp_path, monkeypatch):
    """A new working folder whose COCO and detector are on the test's server."""
    monkeypatch.setenv("SHOWTELL_CACHE", str(tmp_path / "cache"))
    folder, names = Workspace(tmp_path), ("karpathy", "train2014", "val2014")
    files = {name: {"url": f"{server.url}/{name}.zip", "gigabytes": 0.001} for name in names}
    folder.set(
        datasets={"coco": {"downloads": files, "metrics": "cider", "size": 100}},
        extractors={"vg": {"weights": f"{server.url}/vg.zip", "classes": f"{server.url}/x.zip"}},
    )
    for name in (*names, "vg", "x"):
        (server.folder / f"{name}.zip").write_text("x")
    return folder


def test_each_download_that_is_still_needed_is_tried(coco, server, doctor):
    assert (doctor("reports/coco_m2.json"), len(server.requests)) == ((0, {}), 5)
    server.refusals = [(503, {})]
    assert list(doctor("reports/coco_m2.json")[1]) == [("download", "warning")]
    (server.folder / "val2014.zip").unlink()
    code, found = doctor("reports/coco_m2.json")
    assert (code, "404" in found["download", "problem"]) == (1, True)
    assert "`root:`" in found["download", "problem"]

    refused = coco.run("reports/coco_m2.json", ok=False).err
    assert ("this run could not end" in refused, Path("downloads").exists()) == (True, False)
    Path("downloads/datasets/coco/val2014").mkdir(parents=True)
    assert doctor("reports/coco_m2.json") == (0, {})


def test_a_network_that_hangs_does_not_hold_it_up(coco, doctor, monkeypatch):
    monkeypatch.setattr(checks, "SECONDS", 2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}/vg.pkl"
        coco.set(extractors={"vg": {"weights": address}})
        assert "timed out" in doctor("reports/coco_m2.json")[1]["download", "problem"]
    assert "refused" in doctor("reports/coco_m2.json")[1]["download", "problem"]


@pytest.mark.parametrize(("free", "status"), [(30, "problem"), (60, "warning"), (100, None)])
def test_the_disk_is_set_against_what_the_targets_need(coco, doctor, monkeypatch, free, status):
    coco.set(datasets={"coco": {"size": 123287, "downloads": {"val2014": {"gigabytes": 20}}}})
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free * 1e9))
    assert list(doctor("reports/coco_m2.json")[1]) == [("disk", status)] * bool(status)


def test_a_folder_that_cannot_be_written(released, doctor, monkeypatch):
    def refuse(dir):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # root may write anywhere
    assert "Permission denied" in doctor(TARGET)[1]["folders", "problem"]


def test_only_the_folders_that_will_be_written_count(released, doctor):
    Path("downloads").symlink_to("purged")
    assert doctor(TARGET) == (0, {})
    shutil.rmtree("reports")
    Path("reports").symlink_to("purged")
    assert "cannot write in reports" in doctor(TARGET)[1]["folders", "problem"]


@pytest.mark.slow
def test_a_full_disk(small_disk, released, doctor):
    shutil.rmtree("work")
    Path("work").symlink_to(small_disk)
    space = os.statvfs(small_disk)
    (small_disk / "filler").write_bytes(bytes(space.f_bavail * space.f_frsize))
    assert "the disk is full" in doctor(TARGET)[1]["disk", "problem"]
    assert "the disk is full" in released.run(TARGET, ok=False).err


@pytest.mark.slow
def test_a_gpu_that_torch_cannot_use(released, doctor, monkeypatch):
    import torch

    need(not torch.cuda.is_available(), "needs a machine whose torch has no GPU")
    released.set(device="cuda")
    assert "there is none" in doctor(TARGET)[1]["gpu", "problem"]
    assert doctor(TARGET, "--cluster") == (0, {})
    monkeypatch.setenv("PATH", fake_program("nvidia-smi", "echo Tesla V100, 535.1"))
    released.environment["PATH"] = os.environ["PATH"]
    patient = f"from showtell.planning import checks; checks.SECONDS = {PATIENCE}"
    released.showtell = [sys.executable, "-c", f"{patient}; from showtell import cli; cli.main()"]
    code, found = doctor(TARGET)
    assert (code, "make install TORCH=cu126" in found["gpu", "problem"]) == (1, True)
    refused = released.run(TARGET, "--verbose", ok=False).err
    assert ("cannot use Tesla V100" in refused, "Finished" in refused) == (True, False)

    # Under `auto` it is a warning. Jobs take turns at the one GPU, though two cores are free.
    released.set(device="auto", datasets={"scenes": {"shards": 2}})
    log = released.run("features/scenes/tiny.h5", "--forcerun", "extract_grid", "--verbose").err
    assert "warning: gpu: torch" in log
    assert "2 jobs need a GPU and this machine has 1" in log
    turns = [line for line in log.splitlines() if line.endswith(("extract_grid:", "extract_grid)"))]
    assert [line.split()[0] for line in turns[:4]] == ["localrule", "Finished"] * 2
