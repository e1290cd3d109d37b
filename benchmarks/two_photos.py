"""Does a model tell an item's first photo from its second, and write whole sentences?

Makes pairs of UCM photos of two land uses. A pair's text has four sentences: for each photo, one
that names its land use, and one of its own captions. No photo is in two splits.
Run it in a working folder: python two_photos.py UCM_FOLDER [snakemake options]
UCM_FOLDER holds `images/` and `dataset.json`.
"""

import random
import re
import subprocess
import sys
from pathlib import Path

from showtell.io.files import read_json, write_json

# In UCM's order, with 100 photos each.
LAND_USES = (
    "farmland, an airport, a baseball diamond, a beach, buildings, chaparral, dense housing, "
    "a forest, a freeway, a golf course, a harbor, an intersection, medium housing, mobile homes, "
    "an overpass, a parking lot, a river, a runway, sparse housing, storage tanks, a tennis court"
).split(", ")
PHOTOS = {"train": 12, "val": 2, "test": 5}  # of each land use
PAIRS = {"train": 700, "val": 40, "test": 200}
MODELS = {
    "m2-short": {"base": "m2-small", "train": {"epochs": 12, "batch": 20}, "scst": {"epochs": 0}}
}
SENTENCE = r"[A-Z][^.]*\w\."


def land_use(photo: str) -> str:
    return LAND_USES[(int(Path(photo).stem) - 1) // 100]


def make_pairs(images: list[dict]) -> list[dict]:
    chance = random.Random(0)
    rows = []
    for split, count in PAIRS.items():
        by_use = {use: [] for use in LAND_USES}
        for image in images:
            if image["split"] == split:
                by_use[land_use(image["filename"])].append(image)
        photos = [
            image for group in by_use.values() for image in chance.sample(group, PHOTOS[split])
        ]
        texts = {}
        while len(texts) < count:
            pair = chance.sample(photos, 2)
            names = tuple(image["filename"] for image in pair)
            if land_use(names[0]) != land_use(names[1]):
                texts[names] = f"{describe('first', pair[0])} {describe('second', pair[1])}"
        rows += [{"image": names, "caption": texts[names], "split": split} for names in texts]
    return rows


def describe(place: str, image: dict) -> str:
    caption = image["sentences"][0]["raw"].strip(" .")
    return f"The {place} photo shows {land_use(image['filename'])}. {caption}."


def summary(predictions: list[dict]) -> str:
    right = 0
    swapped = 0
    whole = 0
    for row in predictions:
        truth = [land_use(photo) for photo in row["image_id"].split(" // ")]
        told = dict(re.findall(r"(first|second) photo shows ([^.]+)\.", row["caption"]))
        said = [told.get("first"), told.get("second")]
        right += said == truth
        swapped += said == truth[::-1]
        whole += bool(re.fullmatch(" ".join([SENTENCE] * 4), row["caption"]))
    return (
        f"of {len(predictions)} pairs, {right} have both land uses in the right order and "
        f"{swapped} swapped; {whole} are four whole sentences"
    )


def main(folder: str, *options: str) -> None:
    write_json(
        Path("pairs/pairs.json"), make_pairs(read_json(Path(folder, "dataset.json"))["images"])
    )
    dataset = {"images": f"{folder}/images", "captions": "pairs/pairs.json", "metrics": "cider"}
    settings = {"datasets": {"pairs": dataset | {"shards": 1}}, "models": MODELS}
    write_json(Path("pairs/settings.json"), settings)
    models = [*MODELS, "nearest"]
    reports = [f"reports/pairs_{model}.json" for model in models]
    command = [sys.executable, "-m", "showtell", "run", *reports, *options]
    subprocess.run([*command, "--configfile", "pairs/settings.json"], check=True)
    for model, report in zip(models, reports, strict=True):
        predictions = read_json(Path(f"reports/pairs_{model}/predictions.json"))
        cider = read_json(Path(report))["metrics"]["CIDEr"]
        print(f"{model}: {summary(predictions)}; CIDEr {cider:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
