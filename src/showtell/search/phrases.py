"""From detected class names to the phrases that would name them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from showtell.config.model import Constraints
from showtell.datasets.plurals import forms

# What one caption must hold: for each name, the phrases that would say it.
RequiredPhrases = Mapping[str, Sequence[Sequence[str]]]
MAX_PHRASE_WORDS = 3


def detected_phrases(photos: Sequence[Mapping[str, Any]], rule: Constraints) -> RequiredPhrases:
    """For the most confident classes that were detected in an item's photos, each once."""
    classes = [name.decode() for detections in photos for name in detections["classes"]]
    scores = [score for detections in photos for score in detections["scores"]]
    ranked = sorted(zip(scores, classes, strict=True), key=lambda pair: -pair[0])
    names = [
        name
        for score, name in ranked
        if score >= rule.confidence
        and name not in rule.ignore
        and len(name.split()) <= MAX_PHRASE_WORDS
    ]
    return {name: forms(name) for name in [*dict.fromkeys(names)][: rule.most]}


def says(words: Sequence[str], phrases: Iterable[Sequence[str]]) -> bool:
    caption = f" {' '.join(words)} "
    return any(f" {' '.join(phrase)} " in caption for phrase in phrases)
