"""How many planted mistakes does the audit find, and what does it take at COCO's size?

Run it in a working folder with the data that yardsticks.yaml names:
python audit.py flickr8k|ucm [snakemake options]
python audit.py joined
python audit.py size [photos]
"""

import csv
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from showtell.audit.findings import Audit
from showtell.datasets.names import list_photos
from showtell.datasets.separation import copies
from showtell.io.files import file_digest, read_json, remove, write_json
from showtell.vision.identity import ExtractorId
from showtell.vision.near_copies import joined_digests
from showtell.vision.store import Store, write_store

SETTINGS = Path(__file__).with_name("yardsticks.yaml")
PHOTOS = 2000
SWAPPED = 0.02
WORST = 0.05
DRAWS = 20
EACH = 20  # planted photos of each kind
STRANGERS = {"flickr8k": "data/ucm/images", "ucm": "data/flickr8k/images"}

Items = list[dict[str, Any]]


def cropped(share: float) -> Callable[[Image.Image, random.Random], Image.Image]:
    def crop(photo: Image.Image, draw: random.Random) -> Image.Image:
        left, top = (draw.uniform(0, 1 - share) * side for side in photo.size)
        return photo.crop((left, top, left + share * photo.width, top + share * photo.height))

    return crop


COPIES: dict[str, tuple[Callable[[Image.Image, random.Random], Image.Image], int]] = {
    "halved": (lambda photo, _: photo.resize((photo.width // 2, photo.height // 2)), 75),
    "quality-30": (lambda photo, _: photo, 30),
    "cropped-to-90": (cropped(0.9), 75),
    "cropped-to-70": (cropped(0.7), 75),
}


def run(*arguments: str) -> None:
    command = [sys.executable, "-m", "showtell", "run", *arguments]
    subprocess.run(command, check=True)


def with_swaps(items: Items, seed: int) -> tuple[Items, set[str]]:
    """One caption each, and the names of the photos that have traded theirs in pairs."""
    draw = random.Random(seed)
    items = [item | {"captions": [draw.choice(item["captions"])]} for item in items]
    chosen = draw.sample(items, round(SWAPPED * len(items)))
    for one, other in zip(chosen[::2], chosen[1::2], strict=True):
        one["captions"], other["captions"] = other["captions"], one["captions"]
    return items, {item["name"] for item in chosen}


def swaps_found(store: Store, items: Items, listed: dict[str, list[str]]) -> None:
    audit = Audit(store, items, listed)
    shares = []
    for seed in range(DRAWS):
        audit.items, swapped = with_swaps(items, seed)
        worst = sorted(audit.of_captions(), key=lambda finding: -finding.score)
        names = {finding.image for finding in worst[: round(WORST * len(items))]}
        shares.append(len(swapped & names) / len(swapped))
    print(
        f"swaps in the worst {WORST:.0%}: {np.mean(shares):.1%}, "
        f"from {min(shares):.1%} to {max(shares):.1%} over {DRAWS} draws"
    )


def plant(dataset: str, items: Items, listed: dict[str, list[str]], folder: Path) -> None:
    """These photos as a test split, and bad ones for training, named `KIND/ORIGINAL`."""
    draw = random.Random(0)
    remove(folder)
    (folder / "real").mkdir(parents=True)
    rows = []
    for place, item in enumerate(items):
        (folder / "real" / item["name"]).symlink_to(Path(listed[item["name"]][1]).absolute())
        split = {0: "train", 1: "val"}.get(place, "test")
        rows.append(
            {"image": f"real/{item['name']}", "caption": item["captions"][0], "split": split}
        )

    def add(kind: str, item: dict[str, Any], photo: Image.Image, quality: int = 85) -> None:
        name = f"{kind}/{item['name']}"
        (folder / kind).mkdir(exist_ok=True)
        photo.save(folder / name, quality=quality)
        rows.append({"image": name, "caption": item["captions"][0], "split": "train"})

    originals = iter(draw.sample(items[2:], len(items) - 2))
    for kind, (change, quality) in COPIES.items():
        for _, item in zip(range(EACH), originals, strict=False):
            add(kind, item, change(Image.open(listed[item["name"]][1]), draw), quality)
    for level, item in zip(np.linspace(0, 255, EACH), originals, strict=False):
        noisy = np.random.default_rng(0).normal(level, 3, (224, 224, 3))
        add("blank", item, Image.fromarray(noisy.clip(0, 255).astype(np.uint8)))
    strangers = draw.sample(sorted(Path(STRANGERS[dataset]).iterdir()), EACH)
    for path, item in zip(strangers, originals, strict=False):
        add("stranger", item, Image.open(path))
    write_json(folder / "captions.json", rows)


def planted_found(name: str) -> None:
    found = defaultdict(set)
    with open(f"reports/{name}/audit.csv", encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            found[row["finding"]].add(row["image"])
    planted = {Path(image).name for image in found["copy"] if not image.startswith("real/")}
    found["copy"] -= {f"real/{original}" for original in planted}
    found["left out"] = set(read_json(Path(f"work/{name}/captions.json"))["training_copies"])
    for kind in [*COPIES, "blank", "stranger", "real"]:
        counts = [
            f"{finding} {sum(image.startswith(f'{kind}/') for image in found[finding])}"
            for finding in ("copy", "left out", "photo")
        ]
        print(f"{kind:14} of {PHOTOS if kind == 'real' else EACH:4}: {', '.join(counts)}")


def main(dataset: str, *options: str) -> None:
    store = Path(f"features/{dataset}/dinov2-small.h5")
    lists = [f"work/{dataset}/{name}.json" for name in ("captions", "photos")]
    run(str(store), *lists, *options, "--configfile", str(SETTINGS))
    manifest, listed = (read_json(Path(path)) for path in lists)
    # The audit's constants were chosen on training photos, so those come last.
    shuffled = random.Random(0).sample(manifest["images"], len(manifest["images"]))
    items = sorted(shuffled, key=lambda item: item["split"] == "train")[:PHOTOS]

    name = f"{dataset}-planted"
    folder = Path(name)
    plant(dataset, items, listed, folder)
    planted = {"images": name, "captions": f"{name}/captions.json", "shards": 1}
    write_json(folder / "settings.json", {"datasets": {name: planted}})
    run(f"reports/{name}/audit.html", *options, "--configfile", f"{name}/settings.json")
    planted_found(name)
    with Store(store) as opened:
        swaps_found(opened, items, listed)


def joined() -> None:
    """Which real photos does the rule that keeps copies together join?"""
    paths = list_photos(list(STRANGERS.values()))
    digests = {name: file_digest(Path(path)) for name, path in paths.items()}
    same = copies(joined_digests(paths, digests))
    print(f"among {len(paths)} photos, {len(same)} sets are joined")
    for names in same:
        is_exact = len({digests[name] for name in names}) == 1
        print(f"  {', '.join(names)}: {'the same' if is_exact else 'other'} bytes")


def size(count: str = "123287") -> None:
    """Made-up rows and five texts of 11 words for each. No photo is opened."""
    draw = np.random.default_rng(0)
    names = [str(number) for number in range(int(count))]
    words = ["".join(map(chr, letters)) for letters in draw.integers(97, 123, (10_000, 5))]

    def text() -> str:
        return " ".join(words[number % len(words)] for number in draw.zipf(1.2, 11))

    items = [{"name": n, "split": "train", "captions": [text() for _ in range(5)]} for n in names]
    rows = ((name, {"features": draw.normal(size=(2, 384)).astype("f2")}) for name in names)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "store.h5")
        extractor = ExtractorId(settings={"summary": True})
        write_store(path, {name: name for name in names}, [2] * len(names), rows, extractor)
        began = time.process_time()
        Audit(Store(path), items, {}).findings()
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{count} photos: {time.process_time() - began:.0f} core-seconds, {gigabytes:.1f} GB")


if __name__ == "__main__":
    if sys.argv[1] == "size":
        size(*sys.argv[2:])
    elif sys.argv[1] == "joined":
        joined()
    else:
        main(*sys.argv[1:])
