"""The Makefile's ways onto other machines."""

import re
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from support import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _checkout(tmp_path, monkeypatch):
    for name in ("Makefile", "constraints.txt", "pyproject.toml", "src", "tests", "benchmarks"):
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.delenv("MAKEFLAGS", raising=False)


def make(*arguments):
    done = subprocess.run(["make", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-5000:]
    return done.stdout


def test_a_build_of_torch_replaces_the_installed_one(monkeypatch):
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    pins = re.findall(r"^(torch\w*)==([\d.]+)", Path("constraints.txt").read_text(), re.M)
    for build in ("cpu", "cu126"):
        for name, version in pins:
            (folder := Path("index", build, name)).mkdir(parents=True, exist_ok=True)
            stem = f"{name}-{version}+{build}"
            with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
                about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}+{build}\n"
                wheel.writestr(f"{stem}.dist-info/METADATA", about)
                wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\n")
                wheel.writestr(f"{stem}.dist-info/RECORD", "")
            links = (f'<a href="{file.name}">x</a>' for file in folder.glob("*.whl"))
            (folder / "index.html").write_text("".join(links))
        assert f"--index-url https://download.pytorch.org/whl/{build}" in make(
            "-n", "install", f"TORCH={build}"
        )
        make(f".venv/torch-{build}", f"TORCH_INDEX={Path('index').absolute().as_uri()}")
        installed = subprocess.check_output([".venv/bin/pip", "freeze"], text=True).split()
        assert [line.partition("+")[2] for line in installed] == [build] * 2


def test_the_gpu_benchmark_runs_without_the_workflows_libraries(monkeypatch):
    """On the CPU, in an environment that has only what a bare GPU machine would."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    (packages,) = Path("bare").glob("lib/*/site-packages")
    absent = "pydantic|platformdirs|snakemake|spacy|pycocoevalcap|showtell|annotated_types"
    absent += "|tenacity|tensorboard"
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not re.search(absent, path.name):
            (packages / path.name).symlink_to(path)
    make("gpu-kit", f"PYTHON={sys.executable}", f"KIT_PYTHON={sysconfig.get_python_version()}")
    assert sum(file.stat().st_size for file in Path(".gpu-kit").rglob("*")) < 32e6
    printed = make("bench-gpu", "DEVICE=cpu", "PYTHON=bare/bin/python", "ROWS='soft step'")
    assert re.search(r"\d passed", printed)
    assert re.search(r"^soft step.*float32 +\d", printed, re.M)
