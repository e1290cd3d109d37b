"""Does each stage's cost grow only with the data? python benchmarks/scale.py SCRATCH [CORES]

Runs the DAG on 8,000 and on 80,000 images of made-up features with five captions each, and
prints each stage's time for an image and its peak memory. Training reads one epoch.
"""

import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np

from showtell.io.files import write_json

REPORT = "reports/made-up_quick.json"
NETWORK = {"width": 32, "heads": 2, "feedforward": 32, "encoder_layers": 1, "decoder_layers": 1}


def make_up(folder: Path, images: int, with_rows: bool = True) -> None:
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True)
    with (
        h5py.File(folder / "features.hdf5", "w") as file,
        (folder / "captions.csv").open("w") as table,
    ):
        for image in range(images):
            if with_rows:
                file[f"{image}_features"] = rng.random((17, 384), np.float32).astype(np.float16)
            for length in rng.integers(8, 14, 5):
                words = " ".join(f"w{word}x" for word in (rng.zipf(1.3, length) % 500).tolist())
                table.write(f"{image}.jpg,{words}\n")
    quick = {"base": "m2-small", "extractor": "made-up", "network": NETWORK, "scst": {"epochs": 0}}
    settings = {
        "datasets": {
            "made-up": {"captions": "captions.csv", "metrics": ["bleu", "rouge", "cider"]}
        },
        "extractors": {"made-up": {"from": "features.hdf5"}},
        "models": {"quick": quick | {"train": {"epochs": 1, "batch": 200}}},
    }
    write_json(folder / "config/config.yaml", settings)  # JSON is YAML


def timed(command: list[str], folder: Path) -> tuple[float, float]:
    """Seconds and peak gigabytes."""
    began = time.perf_counter()
    process = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed in {folder}: {shlex.join(command)}")
    return time.perf_counter() - began, usage.ru_maxrss / 1e6


def stages(folder: Path, cores: str) -> dict[str, tuple[float, float]]:
    """Runs the very commands that Snakemake would, so that its own start is not counted."""
    plan = [sys.executable, "-m", "showtell", "run", REPORT, "--cores", cores, "-n", "-p"]
    found = {"planning": timed(plan, folder)}
    printed = subprocess.run(plan, cwd=folder, capture_output=True, text=True).stdout
    for line in re.findall(r"^Shell command: (.*)$", printed, re.M):
        command = shlex.split(line)
        (folder / command[command.index("--log") + 1]).parent.mkdir(parents=True, exist_ok=True)
        found[command[command.index("stage") + 1]] = timed(command, folder)
    with (folder / "captions.csv").open("a") as table:
        table.write("0.jpg,one more caption\n")
    return found | {"planning, edited": timed(plan, folder)}


def main(scratch: str, cores: str = "all") -> None:
    results = {}
    for images in (8_000, 80_000):
        make_up(folder := Path(scratch, str(images)), images)
        results[images] = stages(folder, cores)
    print(f"{'stage':20}{'s at 8,000':>12}{'s at 80,000':>13}{'an image':>10}{'peak GB':>9}")
    for stage, (small, _) in results[8_000].items():
        large, peak = results[80_000][stage]
        print(f"{stage:20}{small:12.1f}{large:13.1f}{large / small / 10:9.2f}×{peak:9.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
