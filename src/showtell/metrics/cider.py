"""CIDEr-D: by pycocoevalcap's scorer for reports, and by a faster one for rewards and consensus."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from showtell.metrics.measurement import Measurement, Sample
from showtell.metrics.statistic import mean_counts

Words = Sequence[str]
ORDERS = range(1, 5)
SIGMA = 6.0
FEW_IMAGES = 10


def measure(sample: Sample) -> Measurement:
    # Imported here, since training's steps run without pycocoevalcap.
    from pycocoevalcap.cider.cider_scorer import CiderScorer

    scorer = CiderScorer()
    for caption, references in zip(sample.captions, sample.references, strict=True):
        scorer.cook_append(caption, references)
    scorer.compute_doc_freq()
    result = Measurement({"CIDEr": mean_counts(scorer.compute_cider())})
    images = len(sample.captions)
    if images < FEW_IMAGES:
        result.warnings.append(
            f"CIDEr means nothing on so few images ({images}): it weighs each word by "
            "how rare it is among them."
        )
    if images > 1 and len({frozenset(group) for group in sample.references}) == 1:
        result.warnings.append(
            "CIDEr is 0 because all the images have the same references: it gives no weight to "
            "words that every image has."
        )
    return result


class Vector(NamedTuple):
    """min(a, b) counts the occurrences that two captions share, so each occurrence is a term."""

    terms: list[str]
    as_caption: np.ndarray  # 1 / the norm of its order
    as_reference: np.ndarray  # idf · tf-idf / that norm
    length: int


def _ngrams(words: Words, order: int) -> Iterable[str]:
    return map(" ".join, zip(*(words[i:] for i in range(order)), strict=False))


class CiderD:
    def __init__(self, corpus: Iterable[Sequence[Words]]) -> None:
        """From the references of each image of a corpus."""
        frequency: Counter[str] = Counter()
        images = 0
        for references in corpus:
            frequency.update({g for words in references for n in ORDERS for g in _ngrams(words, n)})
            images += 1
        self.rarest = math.log(images)  # of n-grams seen once or never, which are most
        self.idf = {g: self.rarest - math.log(n) for g, n in frequency.items() if n > 1}

    def vector(self, words: Words) -> Vector:
        terms, own, other = [], [], []
        for order in ORDERS:
            counts: dict[str, int] = {}
            for gram in _ngrams(words, order):
                counts[gram] = counts.get(gram, 0) + 1
            idfs = [self.idf.get(gram, self.rarest) for gram in counts]
            norm = math.hypot(*(n * idf for n, idf in zip(counts.values(), idfs, strict=True)))
            for (gram, count), idf in zip(counts.items(), idfs, strict=True) if norm else ():
                for occurrence in range(count):
                    terms.append(gram + " " * occurrence)
                    own.append(1 / norm)
                    other.append(count * idf * idf / norm)
        # pycocoevalcap takes a caption's length to be its number of bigrams.
        return Vector(terms, np.array(own), np.array(other), max(len(words) - 1, 0))

    def scores(self, captions: Sequence[Words], references: Sequence[Words]) -> list[float]:
        """Several captions of one image."""
        return (
            similarities([*map(self.vector, captions)], [*map(self.vector, references)])
            .mean(1)
            .tolist()
        )


def similarities(captions: Sequence[Vector], references: Sequence[Vector]) -> np.ndarray:
    """[captions, references]: each one's CIDEr-D against that reference alone."""
    columns = {
        term: i for i, term in enumerate(dict.fromkeys(t for v in captions for t in v.terms), 1)
    }

    def matrix(vectors: Sequence[Vector], values: list[np.ndarray]) -> np.ndarray:
        dense = np.zeros((len(vectors), 1 + len(columns)))  # column 0 takes the other terms
        rows = np.repeat(np.arange(len(vectors)), [len(v.terms) for v in vectors])
        dense[rows, [columns.get(t, 0) for v in vectors for t in v.terms]] = np.concatenate(values)
        return dense

    own = matrix(captions, [v.as_caption for v in captions])
    other = matrix(references, [v.as_reference for v in references])
    gaps = np.subtract.outer([v.length for v in captions], [v.length for v in references])
    # einsum stays on one thread, where NumPy's own pool would compete with torch's.
    return (
        10 / len(ORDERS) * np.einsum("ct,rt->cr", own, other) * np.exp(-(gaps**2) / (2 * SIGMA**2))
    )
