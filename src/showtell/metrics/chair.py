"""CHAIR (Rohrbach et al., 2018): the objects that captions name and their images do not show."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from showtell.config.layers import read_settings
from showtell.datasets.plurals import forms

_WORD = re.compile(r"\w+(?:-\w+)*")
_NAMES = read_settings(Path(__file__).with_name("objects.yaml"))
COCO: dict[str, list[str]] = _NAMES["classes"]


class Chair:
    def __init__(self, classes: Collection[str]) -> None:
        """COCO's 80 classes are looked for if `classes` are among them; else just `classes`."""
        wanted = COCO.keys() if COCO.keys() >= {*classes} else classes
        named = [(phrase, "") for phrase in _NAMES["nothing"]]
        named += [(phrase, name) for name in wanted for phrase in COCO.get(name, [])]
        for word, qualified in _NAMES["qualifiers"].items():
            named += [(f"{word} {p}", n) for n in qualified if n in wanted for p in (n, *COCO[n])]
        named += [(" ".join(_WORD.findall(name)), name) for name in wanted]
        self.phrases = {form: name for phrase, name in named if phrase for form in forms(phrase)}
        self.longest = max(map(len, self.phrases))

    def mentions(self, caption: str) -> Iterator[tuple[str, str]]:
        """(words, class) for each mention. The longest name wins, so a hot dog is no dog."""
        words, at = _WORD.findall(caption.lower()), 0
        while at < len(words):
            spans = (tuple(words[at : at + n]) for n in range(self.longest, 0, -1))
            phrase = next((span for span in spans if span in self.phrases), None)
            if phrase and (name := self.phrases[phrase]):
                yield " ".join(phrase), name
            at += len(phrase) if phrase else 1


def chair_counts(
    captions: Sequence[str],
    references: Sequence[Sequence[str]],
    objects: Sequence[Collection[str]],
    classes: Collection[str],
) -> tuple[np.ndarray, list[list[str]]]:
    """Also each caption's invented words. What a reference names counts as shown."""
    chair, counts, invented = Chair(classes), [], []
    for caption, texts, labelled in zip(captions, references, objects, strict=True):
        shown = {*labelled, *(name for text in texts for _, name in chair.mentions(text))}
        said = [*chair.mentions(caption)]
        invented.append([words for words, name in said if name not in shown])
        counts.append([bool(invented[-1]), 1, len(invented[-1]), len(said)])
    return np.array(counts, float), invented


def share_of_mentions(sums: np.ndarray) -> np.ndarray:
    return sums[..., 2] / sums[..., 3].clip(1)
