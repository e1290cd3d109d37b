"""Can constraints make a model name objects that it was never trained on?

Trains on Flickr8k without the images whose captions name four COCO classes, decodes the test
split with and without DETR's detections as constraints, and prints the F1 of mentioning each.
Run it in a working folder: python novel_objects.py FLICKR8K_ROOT [snakemake options]
"""

import re
import subprocess
import sys
from pathlib import Path

from showtell.config.data import Dataset
from showtell.datasets.manifest import build_manifest
from showtell.io.files import read_json, write_bytes, write_json

CLASSES = {
    "horse": r"\bhorse",
    "bicycle": r"\b(bicycl|bikes?\b)",
    "frisbee": r"\bfrisb",
    "skateboard": r"\bskate ?board",
}
MODELS = {
    "free": {
        "base": "m2-small",
        "word_vectors": "sentence-transformers/all-MiniLM-L6-v2",
        "train": {"epochs": 4},
        "scst": {"epochs": 0},
    },
    "constrained": {
        "base": "free",
        "decode": {"constraints": {"detector": "detr-320", "confidence": 0.9}},
    },
}


def named(captions: list[str]) -> set[str]:
    text = " ".join(captions).lower()
    return {name for name, pattern in CLASSES.items() if re.search(pattern, text)}


def main(root: str, *options: str) -> None:
    items = build_manifest("flickr8k", Dataset(root=root)).items
    splits = {split: f"held-out/{split}.txt" for split in ("train", "val", "test")}
    for split, path in splits.items():
        kept = [
            i.name for i in items if i.split == split and (split == "test" or not named(i.captions))
        ]
        write_bytes(Path(path), "\n".join(kept).encode())
    settings = {
        "datasets": {"held-out": {"root": root, "splits": splits, "metrics": ["cider"]}},
        "extractors": {"detr-320": {"base": "detr", "regions": {"short_side": 320}}},
        "models": MODELS,
    }
    write_json(Path("held-out/settings.json"), settings)
    reports = [f"reports/held-out_{model}.json" for model in MODELS]
    command = [sys.executable, "-m", "showtell", "run", *reports, *options]
    subprocess.run([*command, "--configfile", "held-out/settings.json"], check=True)

    truth = {item.name: named(item.captions) for item in items}
    for model, report in zip(MODELS, reports, strict=True):
        predictions = read_json(Path(f"reports/held-out_{model}/predictions.json"))
        pairs = [(named([row["caption"]]), truth[row["image_id"]]) for row in predictions]
        f1 = {
            name: 2
            * sum(name in a & b for a, b in pairs)
            / sum((name in a) + (name in b) for a, b in pairs)
            for name in CLASSES
        }
        each = ", ".join(f"{name} {value:.2f}" for name, value in f1.items())
        cider = read_json(Path(report))["metrics"]["CIDEr"]
        print(f"{model}: F1 {sum(f1.values()) / len(f1):.2f} ({each}); CIDEr {cider:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
