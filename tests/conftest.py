import logging
import os
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest
import support
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
torch.set_num_threads(1)  # the networks here are too small to share
os.environ["GOMP_SPINCOUNT"] = "300"  # a job's idle threads must yield to the test beside it


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no process is left to finish one alone."""
    items.sort(key=lambda item: item.path.stem not in ("test_whole_runs", "test_crashes"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture
def data():
    """The public reference data, which is not part of the repository."""
    folder = Path(os.environ.get("SHOWTELL_TEST_DATA", support.ROOT.parent / "shared/data"))
    support.need(folder.is_dir(), f"needs the reference data in {folder}")
    return folder


@pytest.fixture
def java():
    support.need(shutil.which("java"), "needs Java")


@pytest.fixture
def no_java(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_disk(tmp_path):
    support.need(
        os.environ.get("SHOWTELL_SYSTEM_TESTS"), "mounts a disk; set SHOWTELL_SYSTEM_TESTS as root"
    )
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "none", disk], check=True)
    yield disk
    subprocess.run(["umount", disk], check=True)


@pytest.fixture
def server(tmp_path):
    with support.Server(tmp_path / "served") as running:
        yield running


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return support.write_tiny_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def built(tmp_path_factory, backbone):
    """A working folder in which a small model has gone from photos to its page. Read-only."""
    folder = support.Workspace(tmp_path_factory.mktemp("built") / "my photos")
    folder.describe_scenes(backbone)
    with chdir(folder.path):
        support.build("page")
    return folder


@pytest.fixture
def released(tmp_path, monkeypatch):
    """The first release's working folder, as the current one."""
    folder = support.unpack_release(tmp_path / "released")
    monkeypatch.chdir(folder.path)
    return folder


@pytest.fixture
def logs(monkeypatch, caplog):
    monkeypatch.setattr(logging.getLogger("showtell"), "propagate", True)
    monkeypatch.setattr(logging.getLogger("showtell"), "handlers", [])
    caplog.set_level(logging.INFO, "showtell")
    return caplog


@pytest.fixture
def computed(monkeypatch):
    """A list that gains "photo", "xe" or "scst" whenever one is really computed."""
    from showtell.training.loop import Trainer
    from showtell.vision.grids import Grid

    done, extract, train = [], Grid._extract, Trainer.run

    def singly(self, crops):  # so that a photo's rows never depend on its batch
        done.extend(["photo"] * len(crops))
        return [extract(self, [crop])[0] for crop in crops]

    monkeypatch.setattr(Grid, "_extract", singly)
    monkeypatch.setattr("showtell.vision.extractors.try_backbone", lambda _: None)
    monkeypatch.setattr(Trainer, "run", lambda self: (done.append(self.phase.stage), train(self)))
    return done


@pytest.fixture
def cli(capsys):
    """Runs a command in this process."""
    from showtell.cli import main

    def run(*arguments):
        try:
            main([*map(str, arguments)])
            code = 0
        except SystemExit as exit:
            code = exit.code
        return support.Result(code, *capsys.readouterr())

    return run
