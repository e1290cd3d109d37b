"""CHAIR (Rohrbach et al., 2018): the objects that captions name and their images do not show."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from showtell.config.layers import read_settings
from showtell.datasets.plurals import forms
from showtell.metrics.measurement import Measurement, Sample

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


def measure(sample: Sample) -> Measurement:
    """An object that a reference names counts as shown."""
    objects = sample.evidence.objects
    assert objects
    chair = Chair(objects.classes)
    by_caption = []  # whether it invents anything, out of 1
    by_mention = []  # invented mentions, out of all
    invented = []
    images = zip(sample.evidence.names, sample.raw_captions, sample.raw_references, strict=True)
    for image, caption, references in images:
        shown = set(objects.shown[image])
        shown.update(name for text in references for _, name in chair.mentions(text))
        said = list(chair.mentions(caption))
        wrong = [words for words, name in said if name not in shown]
        invented.append(wrong)
        by_caption.append([bool(wrong), 1])
        by_mention.append([len(wrong), len(said)])
    counts = {"CHAIRs": np.array(by_caption, float), "CHAIRi": np.array(by_mention, float)}
    return Measurement(counts, per_image={"invented": invented})
