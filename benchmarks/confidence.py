"""Do `confidence` and `unfamiliar` hold? python benchmarks/confidence.py [snakemake options]

Link the data as presets.yaml says, and install pydicom and pydicom-data, which have the scans.
It builds what is missing of the two models and their reports.
"""

import subprocess
import sys
from pathlib import Path

from strange_pictures import blank_frames, documents, scans
from tabulate import tabulate

from showtell import Captioner
from showtell.io.files import read_json
from showtell.vision.store import Store

MODEL = "m2-small"
SETS = ("flickr8k", "ucm")
PICTURES = 60  # of each kind that is made here
SEED = 0


def held_out_features(dataset: str) -> list:
    names = [
        row["image_id"] for row in read_json(Path(f"reports/{dataset}_{MODEL}/per_image.json"))
    ]
    with Store(Path(f"features/{dataset}/dinov2-small.h5")) as store:
        return [store.read(name) for name in names]


def figures(dataset: str, other: str) -> dict[str, str]:
    report = read_json(Path(f"reports/{dataset}_{MODEL}.json"))
    found = report["confidence"]
    rows = {
        "Spearman of the confidence": f"{found['spearman']:.3f}",
        "Spearman of the log-probability": f"{found['spearman_of_log_prob']:.3f}",
        "Calibration error": f"{found['calibration_error']:.3f}",
        "Good captions": f"{found['good']:.1%}",
        "CIDEr of all, and of the confident half": halves(report, "CIDEr"),
        "Unfamiliar: test photos": f"{found['unfamiliar']:.1%}",
    }
    model = Captioner.load(f"models/{dataset}_{MODEL}")
    strange = {
        "the other set's test photos": model.caption_features(held_out_features(other)),
        "scans": model.caption(scans()),
        "documents": model.caption(documents(PICTURES, SEED)),
        "blank frames": model.caption(blank_frames(PICTURES, SEED)),
    }
    for kind, captions in strange.items():
        flagged = sum(bool(caption.unfamiliar) for caption in captions)
        rows[f"Unfamiliar: {kind}"] = f"{flagged} of {len(captions)}"
    return rows


def halves(report: dict, metric: str) -> str:
    half = next(point for point in report["confidence"]["kept"] if point["share"] >= 0.5)
    return f"{100 * report['metrics'][metric]:.1f}, {100 * half[metric]:.1f}"


def main(*options: str) -> None:
    reports = [f"reports/{dataset}_{MODEL}.json" for dataset in (*SETS, "coco-val")]
    settings = Path(__file__).with_name("presets.yaml")
    command = [sys.executable, "-m", "showtell", "run", *reports, *options]
    subprocess.run([*command, "--configfile", settings], check=True)
    flickr = figures(*SETS)
    ucm = figures(*reversed(SETS))
    print(tabulate([[name, flickr[name], ucm[name]] for name in flickr], ["", *SETS], "github"))
    coco = read_json(Path(reports[-1]))
    print(f"COCO's photos: {coco['confidence']['unfamiliar']:.1%} are unfamiliar")
    for metric in ("CIDEr", "CHAIRs", "CHAIRi"):
        print(f"  {metric} of all, and of the confident half: {halves(coco, metric)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
