"""Where the files of the published data sets lie, in a download or in a user's copy."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from showtell.datasets.names import walk


class Sources(NamedTuple):
    captions: list[str]
    splits: dict[str, str]


_FLICKR8K_LISTS = {
    "train": "Flickr_8k.trainImages.txt",
    "val": "Flickr_8k.devImages.txt",
    "test": "Flickr_8k.testImages.txt",
}
LAYOUTS = {
    "coco": [Sources(["dataset_coco.json"], {})],
    "flickr8k": [
        Sources(["Flickr8k.token.txt"], _FLICKR8K_LISTS),
        Sources(["dataset_flickr8k.json"], {}),
    ],
    "flickr30k": [Sources(["dataset_flickr30k.json"], {})],
    "nocaps": [Sources(["nocaps_val_4500_captions.json"], {})],
    "demo": [Sources(["dataset_demo.json"], {})],
}
# Flickr8k's token file describes this photo, which was never published.
NEVER_PUBLISHED = {"2258277193_586949ec62.jpg.1"}
# Some mirrors of COCO have this training photo truncated, and some copies have dropped it.
KNOWN_BAD = ("COCO_train2014_000000167126.jpg", "000000167126.jpg")


def layouts(dataset: str) -> list[Sources]:
    return LAYOUTS.get(dataset) or [layout for known in LAYOUTS.values() for layout in known]


def find_published(dataset: str, folders: Iterable[str]) -> Sources | None:
    """The first layout whose files are all there, at any depth."""
    paths: dict[str, str] = {}
    for folder in folders:
        for name, path in walk(folder):
            if name.endswith((".json", ".txt")):
                paths.setdefault(Path(name).name, path)
    for captions, splits in layouts(dataset):
        if paths.keys() >= {*captions, *splits.values()}:
            return Sources([paths[c] for c in captions], {s: paths[f] for s, f in splits.items()})
    return None
