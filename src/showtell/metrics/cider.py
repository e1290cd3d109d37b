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
    """A caption's n-grams, with a term for each occurrence of each.

    CIDEr-D clips an n-gram's count to the reference's. With such terms that is a dot product.
    """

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
        terms = []
        as_caption = []
        as_reference = []
        for order in ORDERS:
            counts: dict[str, int] = {}
            for gram in _ngrams(words, order):
                counts[gram] = counts.get(gram, 0) + 1
            idfs = [self.idf.get(gram, self.rarest) for gram in counts]
            norm = math.hypot(*(n * idf for n, idf in zip(counts.values(), idfs, strict=True)))
            if not norm:
                continue
            for (gram, count), idf in zip(counts.items(), idfs, strict=True):
                for occurrence in range(count):
                    terms.append(gram + " " * occurrence)  # spaces tell repeats apart
                    as_caption.append(1 / norm)
                    as_reference.append(count * idf * idf / norm)
        # pycocoevalcap takes a caption's length to be its number of bigrams.
        return Vector(terms, np.array(as_caption), np.array(as_reference), max(len(words) - 1, 0))

    def scores(self, captions: Sequence[Words], references: Sequence[Words]) -> list[float]:
        """The score of each of several captions of one image."""
        found = similarities([*map(self.vector, captions)], [*map(self.vector, references)])
        return found.mean(1).tolist()


def similarities(captions: Sequence[Vector], references: Sequence[Vector]) -> np.ndarray:
    """[captions, references]: each caption's CIDEr-D against that reference alone."""
    terms = dict.fromkeys(term for vector in captions for term in vector.terms)
    columns = {term: column for column, term in enumerate(terms, 1)}

    def matrix(vectors: Sequence[Vector], values: list[np.ndarray]) -> np.ndarray:
        dense = np.zeros((len(vectors), 1 + len(columns)))  # column 0 takes the other terms
        rows = np.repeat(np.arange(len(vectors)), [len(v.terms) for v in vectors])
        dense[rows, [columns.get(t, 0) for v in vectors for t in v.terms]] = np.concatenate(values)
        return dense

    left = matrix(captions, [vector.as_caption for vector in captions])
    right = matrix(references, [vector.as_reference for vector in references])
    gaps = np.subtract.outer([v.length for v in captions], [v.length for v in references])
    # einsum stays on one thread, where NumPy's own pool would compete with torch's.
    shared = np.einsum("ct,rt->cr", left, right)
    return 10 / len(ORDERS) * shared * np.exp(-(gaps**2) / (2 * SIGMA**2))
