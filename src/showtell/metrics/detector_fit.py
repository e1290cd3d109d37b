"""Whether a detector's classes fit their photos' captions better than other photos' captions."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from showtell.io.files import read_json
from showtell.metrics.chair import COCO, Chair
from showtell.vision.identity import ExtractorId

FIRST_PHOTOS = 16  # on which most sound detectors pass already
FEWEST_PHOTOS = 32  # for a refusal; with fewer, there is no long work to spare
MOST_PHOTOS = 64
SURVEYED = 500  # training photos whose captions show whether they name the classes at all
SHUFFLES = 2000
CHANCE = 0.005  # a fit is better if no more than this share of the shuffles reach it
# Standard deviations by which a perfect detector must beat the shuffles, for a failure to count.
# That takes about 25 photos of COCO, or 50 of Flickr8k. With fewer, DETR fails now and then.
CLEAR = 12


def classes_to_try(weights: Path) -> list[str]:
    """COCO's, which `vg` knows too. Its other classes, such as `line`, are words of any field."""
    identity = ExtractorId(**read_json(weights))
    if identity.settings["detector"] != "detr":
        return list(COCO)
    labels = read_json(identity.locate(weights) / "config.json").get("id2label", {})
    return [label.lower() for label in labels.values() if label != "N/A"]


class DetectorFit:
    def __init__(self, classes: Collection[str]) -> None:
        """Only these `classes` count, under any of their usual names."""
        self._chair = Chair(classes)
        self._classes = sorted(set(self._chair.class_of.values()))

    def named_in(self, texts: Iterable[str]) -> set[str]:
        return {name for text in texts for _, name in self._chair.mentions(text)}

    def choose_photos(
        self, images: list[dict[str, Any]], photos: Mapping[str, list[str]]
    ) -> dict[str, set[str]]:
        """Training photos with the classes that their captions name. Empty unless most do."""
        training = [item for item in images if item["split"] == "train" and item["name"] in photos]
        training.sort(key=lambda item: photos[item["name"]][0])  # by digest, so as if shuffled
        surveyed = {item["name"]: self.named_in(item["captions"]) for item in training[:SURVEYED]}
        telling = [name for name, classes in surveyed.items() if classes]
        if 2 * len(telling) < len(surveyed):  # another language, or another field
            return {}
        return {name: surveyed[name] for name in telling[:MOST_PHOTOS]}

    def can_tell(self, named: Sequence[set[str]]) -> bool:
        """Whether photos whose captions name these classes differ enough to judge a detector."""
        if len(named) < FEWEST_PHOTOS:
            return False
        table = self._table(named)
        fit, shuffled = _fits(table, table)
        return bool(fit > shuffled.mean() + CLEAR * shuffled.std() + 1e-9)

    def beats_chance(self, named: Sequence[set[str]], rows: Sequence[Mapping[str, Any]]) -> bool:
        """`rows` has each photo's detected `classes` and their `scores`."""
        detected = np.zeros((len(rows), len(self._classes)))
        for photo, found in enumerate(rows):
            for label, score in zip(found["classes"], found["scores"], strict=True):
                (is_named,) = self._table([self.named_in([label.decode()])])
                detected[photo] = np.maximum(detected[photo], score * is_named)
        fit, shuffled = _fits(detected, self._table(named))
        return bool(np.mean(shuffled >= fit - 1e-9) <= CHANCE)

    def _table(self, named: Sequence[set[str]]) -> np.ndarray:
        """[photos, classes]"""
        return np.array([[name in names for name in self._classes] for names in named], float)


def _fits(detected: np.ndarray, named: np.ndarray) -> tuple[float, np.ndarray]:
    """How well the photos fit their own captions, and the same with the captions shuffled."""
    # A class that most captions name, as `person` is, says little about which photo is which.
    rarity = np.log(len(named) / np.maximum(named.sum(0), 1))
    pairs = detected @ (named * rarity).T  # [photo, another photo's captions]
    photos = np.arange(len(pairs))
    orders = np.random.default_rng(0).permuted(np.tile(photos, (SHUFFLES, 1)), axis=1)
    return float(pairs.trace()), pairs[photos, orders].sum(1)
