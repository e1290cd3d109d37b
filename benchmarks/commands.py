"""The rows of speed.py that time whole processes. Each returns its line."""

import os
import resource
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import scale
import torch
from timing import Work, in_turns
from workloads import SCRATCH, photos, settings_of, training_step, weights_of

from showtell.config.catalog import Catalog
from showtell.datasets.words import Vocabulary
from showtell.hardware.crowding import yield_when_crowded
from showtell.hardware.devices import CPU
from showtell.io.files import read_json, write_json
from showtell.model_folder.folder import Card, ModelFolder
from showtell.model_folder.weights import new_net, serialize
from showtell.vision.identity import identify

SHOWTELL = [sys.executable, "-m", "showtell"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "check": True}


def _step(threads: int, as_a_job: bool) -> Work:
    torch.set_num_threads(threads)
    if as_a_job:
        yield_when_crowded()
    return training_step("m2-small", "xe", CPU, "auto")


def beside_a_busy_process() -> str:
    steps = {"ours": partial(_step, 2, True), "default": partial(_step, 2, False)}
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(before)[:2])
    idle = in_turns(steps, CPU, 3)[0]
    busy = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        found = in_turns(steps | {"one": partial(_step, 1, False)}, CPU, 3)[0]
    finally:
        busy.kill()
        os.sched_setaffinity(0, before)
    ours, default = (found["one"].seconds / found[name].seconds for name in steps)
    return (
        f"{ours:.2f}× one thread's speed ({default:.2f}× with OpenMP's default); "
        f"when idle, {idle['default'].seconds / idle['ours'].seconds:.2f}× that default's speed"
    )


def _cpu_seconds(command: list[str]) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    subprocess.run(command, **QUIET)
    return used() - before


def first_caption() -> str:
    """`m2-small`, with random weights, so that it writes to its limit of 20 words."""
    extractor = Catalog().extractor("dinov2-small")
    extractor = extractor.model_copy(update={"backbone": str(weights_of("dinov2-small"))})
    card = Card(
        settings=settings_of("m2-small"),
        max_words=20,
        features=384,
        extractor=identify("dinov2-small", extractor),
    )
    folder = ModelFolder(Path(SCRATCH.name, "model"), card, Vocabulary(map(str, range(3000))), [])
    folder.save(folder.path, serialize(new_net(folder).state_dict()))
    caption = [*SHOWTELL, "caption", str(folder.path), str(photos(1)[0]), "--device", "cpu"]
    runs = [
        [*map(_cpu_seconds, (caption, [sys.executable, "-c", "import torch"]))] for _ in range(4)
    ]
    ours, bare = map(statistics.median, zip(*runs[1:], strict=True))
    return f"{ours:.2f} CPU seconds, {ours / bare:.2f}× `import torch` ({bare:.2f} s)"


def planning() -> str:
    scale.make_up(folder := Path(SCRATCH.name, "planned"), 80_000, with_rows=False)
    plan = [*SHOWTELL, "run", scale.REPORT, "--cores", "2", "-n"]
    _, plain = (scale.timed(plan, folder)[0] for _ in range(2))
    with (folder / "captions.csv").open("a") as table:
        table.write("0.jpg,one more caption\n")
    edited = scale.timed(plan, folder)[0]
    return f"{edited:.1f} s, {edited / plain:.1f}× a plain plan ({plain:.1f} s)"


def whole_run() -> str:
    """FLICKR8K is the data's folder, and EVERY=8 takes an eighth of its photos."""
    if not (root := os.environ.get("FLICKR8K")):
        return "skipped: FLICKR8K names no folder"
    every = int(os.environ.get("EVERY", 1))
    data = Path(root).absolute()
    folder = Path(SCRATCH.name, "whole-run")
    folder.mkdir()
    for file in data.rglob("*.txt"):
        lines = file.read_text().splitlines(True)
        is_split_list = "Images" in file.name
        (folder / file.name).write_text("".join(lines[::every] if is_split_list else lines))
    (folder / "images").symlink_to(next(data.rglob("*.jpg")).parent)
    settings = {
        "datasets": {"flickr8k": {"root": "."}},
        "models": {"m2-small": {"train": {"epochs": 8}}},  # what all of it gets
    }
    write_json(folder / "config/config.yaml", settings)
    target = "reports/flickr8k_m2-small.json"
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).absolute().parents[1] / "src")}
    began = time.perf_counter()
    subprocess.run([*SHOWTELL, "run", target, "--cores", "2"], cwd=folder, env=environment, **QUIET)
    seconds = time.perf_counter() - began
    report = read_json(folder / target)
    low, high = report["intervals"]["CIDEr"]
    return f"{seconds:.0f} s, CIDEr {report['metrics']['CIDEr']:.3f} [{low:.3f}, {high:.3f}]"
