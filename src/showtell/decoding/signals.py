"""What tells a good caption from a poor one, where there is no reference."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from showtell.datasets.words import Vocabulary, join
from showtell.model_folder.confidence import MOST_IF_UNFAMILIAR, SIGNALS, ExpectedWords, Odds
from showtell.model_folder.familiarity import Familiarity, descriptions
from showtell.vision.item_rows import ItemRows
from showtell.vision.texts import TextTower

if TYPE_CHECKING:
    from showtell.decoding.generator import Caption


def known_ids(words: Sequence[str], vocabulary: Vocabulary) -> list[int]:
    return [vocabulary.ids[word] for word in words if word in vocabulary.ids]


@dataclass
class Signals:
    """Each rests on one caption and its item alone, so it holds for any search and any batch."""

    photos: Familiarity
    words: ExpectedWords
    vocabulary: Vocabulary
    as_scored: Callable[[Sequence[str]], Sequence[str]]
    has_summary: bool
    tower: TextTower | None

    def of(self, item: ItemRows, captions: Sequence["Caption"]) -> tuple[np.ndarray, bool]:
        """[captions, signals], and whether the item is unfamiliar."""
        photos = descriptions(item, self.has_summary)
        distance = self.photos.distance(photos)
        coordinates = self.photos.coordinates(photos)
        cosines = np.full(len(captions), np.nan)
        if self.tower:
            texts = self.tower([join(caption.words) for caption in captions])
            cosines = texts.numpy() @ photos[0, 0]
        rows = []
        for caption, cosine in zip(captions, cosines, strict=True):
            ids = known_ids(self.as_scored(caption.words), self.vocabulary)
            length = len(caption.words) + 1
            found = {
                "log_prob": caption.log_prob,
                "log_prob_a_word": caption.log_prob / length,
                "length": math.log(length),
                "rarity": float(np.linalg.norm(self.words.idf[ids])),
                "expected_words": self.words.cosine(coordinates, ids),
                "distance": distance,
                "text_tower": cosine,
            }
            rows.append([found[name] for name in SIGNALS])
        return np.array(rows), bool(distance > self.photos.limit)

    def judged(self, item: ItemRows, captions: Sequence["Caption"], odds: Odds) -> list["Caption"]:
        """An item's captions, each with its `confidence` and `unfamiliar`."""
        signals, unfamiliar = self.of(item, captions)
        chances = odds.chances(signals) * (MOST_IF_UNFAMILIAR if unfamiliar else 1)
        return [
            replace(caption, confidence=chance, unfamiliar=unfamiliar)
            for caption, chance in zip(captions, chances.tolist(), strict=True)
        ]
