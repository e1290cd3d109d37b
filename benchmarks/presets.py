"""The presets' table of docs/results.md: python benchmarks/presets.py [snakemake options]

Link the data as presets.yaml says. It builds what is missing, and then times each model.
"""

import csv
import subprocess
import sys
from functools import partial
from pathlib import Path

from tabulate import tabulate
from timing import in_turns

from showtell import Captioner
from showtell.config.catalog import Catalog
from showtell.config.layers import read_settings
from showtell.hardware.devices import CPU
from showtell.io.files import read_json
from showtell.planning.plan import Plan
from showtell.vision.store import Store

MODELS = ("soft-small", "hard-small", "m2-small", "m2-siglip", "m2-fast", "m2-best")
SETTINGS = Path(__file__).with_suffix(".yaml")
PHOTOS = 32  # of the test split, for each timing
# Where Snakemake notes what each heavy job took.
NOTES = {
    "crop": "{crop}.{shard}",
    "extract_grid": "{extractor}.{shard}",
    "train": "{key}.{seed}",
    "scst": "{key}.{seed}",
    "model": "{model}",
    "decode": "{model}.{split}",
    "score": "{model}",
}


def with_interval(report: dict, metric: str) -> str:
    low, high = report["intervals"][metric]
    return f"{100 * report['metrics'][metric]:.1f} [{100 * low:.1f}, {100 * high:.1f}]"


def processor_minutes(target: str) -> float:
    plan = Plan(Catalog.here(read_settings(SETTINGS)))
    seconds = 0.0
    for job in plan.job_at(target).upstream:
        if job.rule in NOTES:
            name = NOTES[job.rule].format(**job.wildcards | {"key": job.key[:8]})
            lines = Path(f"logs/flickr8k/{job.rule}/{name}.tsv").read_text().splitlines()
            (noted,) = csv.DictReader(lines, delimiter="\t")
            seconds += float(noted["cpu_time"])
    return seconds / 60


def captioning(model: str, start: str):
    """Each call takes photos that it has not had, so that nothing that is remembered counts."""
    captioner = Captioner.load(f"models/flickr8k_{model}", device="cpu")
    names = [row["image_id"] for row in read_json(Path(f"reports/flickr8k_{model}/per_image.json"))]
    batches = iter([names[first : first + PHOTOS] for first in range(0, len(names), PHOTOS)])
    if start == "photos":
        listed = read_json(Path("work/flickr8k/photos.json"))
        return lambda: captioner.caption([listed[name][1] for name in next(batches)])
    extractor = Catalog.here(read_settings(SETTINGS)).model(model).extractor
    store = Store(Path(f"features/flickr8k/{extractor}.h5"))
    return lambda: captioner.caption_features([store.read(name) for name in next(batches)])


def row(model: str) -> dict[str, str]:
    target = f"reports/flickr8k_{model}.json"
    report = read_json(Path(target))
    coco = read_json(Path(f"reports/coco-val_{model}.json"))["metrics"]
    found = {"model": model}
    found |= {metric: with_interval(report, metric) for metric in ("Bleu_4", "METEOR", "CIDEr")}
    found |= {f"COCO {name}": f"{100 * coco[name]:.1f}" for name in ("CIDEr", "CHAIRs", "CHAIRi")}
    set_ups = {start: partial(captioning, model, start) for start in ("photos", "features")}
    timings, _ = in_turns(set_ups, CPU, turn=0)
    for start, timing in timings.items():
        found[f"s from {start}"] = f"{timing.seconds / PHOTOS:.3f}"
    found["minutes"] = f"{processor_minutes(target):.0f}"
    return found


def main(*options: str) -> None:
    sets = ("flickr8k", "coco-val")
    reports = [f"reports/{dataset}_{model}.json" for dataset in sets for model in MODELS]
    command = [sys.executable, "-m", "showtell", "run", *reports, *options]
    subprocess.run([*command, "--configfile", SETTINGS], check=True)
    print(tabulate([*map(row, MODELS)], "keys", "github", disable_numparse=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
