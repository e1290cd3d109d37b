"""CHAIR (Rohrbach et al., 2018): the objects that captions name and their images do not show."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from showtell.config.layers import read_settings
from showtell.datasets.plurals import forms, singulars
from showtell.metrics.measurement import Measurement, Sample

_WORD = re.compile(r"\w+(?:-\w+)*")
_NAMES = read_settings(Path(__file__).with_name("objects.yaml"))
COCO: dict[str, list[str]] = _NAMES["classes"]
SPELLINGS: dict[str, str] = _NAMES["spellings"]
NOTHING = ""  # the class of a phrase that only seems to name an object


def _letters(name: str) -> str:
    return re.sub(r"\W", "", name)


_COCO_BY_LETTERS = {
    _letters(" ".join(form)): name
    for spelling, name in ({name: name for name in COCO} | SPELLINGS).items()
    for form in forms(spelling)
}


def _spaced(label: str) -> str:
    return " ".join(label.replace("-", " ").split())


def _class_of(label: str, labels: set[str]) -> str:
    """One name for a class, however the label file spells it."""
    if coco := _COCO_BY_LETTERS.get(_letters(label)):
        return coco
    return next((singular for singular in singulars(label) if singular in labels), label)


class Chair:
    def __init__(self, labels: Collection[str]) -> None:
        """COCO's 80 classes are looked for if the `labels` are among them; else just the labels."""
        names = {_spaced(label) for label in labels}
        self.class_of = {label: _class_of(_spaced(label), names) for label in labels}
        classes = sorted(set(self.class_of.values()))
        if all(name in COCO for name in classes):
            classes = list(COCO)
        # Where two classes share a phrase, the later one gets it.
        self.phrases: dict[tuple[str, ...], str] = {}
        for phrase in _NAMES["nothing"]:
            self._add(phrase, NOTHING)
        for name in classes:
            for phrase in _other_names(name):
                self._add(phrase, name)
        for label, name in self.class_of.items():
            self._add(_spaced(label), name)
        for name in classes:
            self._add(name, name)
        self.longest = max(map(len, self.phrases))

    def _add(self, phrase: str, name: str) -> None:
        """In either number, and with spaces or hyphens between its words."""
        if words := _WORD.findall(phrase):
            for form in forms(" ".join(words)):
                self.phrases[form] = name
                self.phrases[("-".join(form),)] = name

    def mentions(self, caption: str) -> Iterator[tuple[str, str]]:
        """(words, class) for each mention. The longest name wins, so a hot dog is no dog."""
        words = _WORD.findall(caption.lower())
        # The authors' rule: in "the seat of the toilet" there is no chair.
        has_toilet = "toilet" in words or "toilets" in words
        at = 0
        while at < len(words):
            spans = (tuple(words[at : at + length]) for length in range(self.longest, 0, -1))
            phrase = next((span for span in spans if span in self.phrases), (words[at],))
            name = self.phrases.get(phrase, NOTHING)
            is_toilets_seat = has_toilet and name == "chair" and phrase[0] in ("seat", "seats")
            if name != NOTHING and not is_toilets_seat:
                yield " ".join(phrase), name
            at += len(phrase)


def _other_names(name: str) -> list[str]:
    if name not in COCO:
        return singulars(name)
    names = COCO[name]
    qualifiers = [word for word, classes in _NAMES["qualifiers"].items() if name in classes]
    return names + [f"{word} {other}" for word in qualifiers for other in (name, *names)]


def measure(sample: Sample) -> Measurement:
    """An object that a reference names counts as shown."""
    objects = sample.evidence.objects
    assert objects
    chair = Chair(objects.classes)
    by_caption = []  # whether it invents anything, out of 1
    by_mention = []  # invented mentions, out of all
    invented = []
    mentions = 0
    for place, image in enumerate(sample.evidence.names):
        shown = {chair.class_of[label] for label in objects.shown[image]}
        for reference in sample.raw_references[place]:
            shown.update(name for _, name in chair.mentions(reference))
        said = list(chair.mentions(sample.raw_captions[place]))
        wrong = [words for words, name in said if name not in shown]
        mentions += len(said)
        invented.append(wrong)
        if sample.captions[place].strip():
            by_caption.append([bool(wrong), 1])
            by_mention.append([len(wrong), len(said)])
        else:  # the worst score, as in every metric, or silence would win
            by_caption.append([1, 1])
            by_mention.append([1, 1])
    counts = {"CHAIRs": np.array(by_caption, float), "CHAIRi": np.array(by_mention, float)}
    result = Measurement(counts, per_image={"invented": invented})
    if not mentions:
        result.meaningless = True
        result.warnings.append(
            "CHAIR means nothing here: no caption names any of the classes that it looks for."
        )
    return result
