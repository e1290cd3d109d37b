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

    terms: list[int]  # hashes
    as_caption: list[float]  # 1 / the norm of its order
    as_reference: list[float]  # idf · tf-idf / that norm
    length: int


class References(NamedTuple):
    """The terms of many captions, end to end. A score against them is a weighted sum."""

    terms: np.ndarray
    values: np.ndarray  # with their caption's weight
    lengths: np.ndarray  # of their caption


def mixed(parts: Sequence[References], weights: Iterable[float]) -> References:
    terms, values, lengths = map(np.concatenate, zip(*parts, strict=True))
    sizes = [len(part.terms) for part in parts]
    return References(terms, values * np.repeat([*weights], sizes), lengths)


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

    def _vector(self, words: Words) -> Vector:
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
                    terms.append(hash((gram, occurrence)))
                    as_caption.append(1 / norm)
                    as_reference.append(count * idf * idf / norm)
        # pycocoevalcap takes a caption's length to be its number of bigrams.
        return Vector(terms, as_caption, as_reference, max(len(words) - 1, 0))

    def references(self, captions: Sequence[Words]) -> References:
        """With equal weights, which add up to 1."""
        vectors = [self._vector(words) for words in captions]
        return References(
            np.array([term for vector in vectors for term in vector.terms], np.int64),
            np.array([value / len(vectors) for v in vectors for value in v.as_reference]),
            np.array([vector.length for vector in vectors for _ in vector.terms], np.int32),
        )

    def scores(self, captions: Sequence[Words], references: Sequence[Words]) -> list[float]:
        """The score of each of several captions of one image."""
        return self.against(captions, self.references(references))

    def against(self, captions: Sequence[Words], references: References) -> list[float]:
        vectors = [self._vector(words) for words in captions]
        # In the order of first use, since hashes differ between processes and sums must not.
        terms = dict.fromkeys(term for vector in vectors for term in vector.terms)
        if not terms:
            return [0.0] * len(vectors)
        columns = {term: column for column, term in enumerate(terms)}
        by_length = _by_length(references, np.array([*terms]))
        lengths = np.arange(len(by_length))
        scores = []
        for vector in vectors:
            shared = by_length[:, [columns[term] for term in vector.terms]] * vector.as_caption
            penalty = np.exp(-((lengths - vector.length) ** 2) / (2 * SIGMA**2))
            scores.append(10 / len(ORDERS) * float((shared.sum(1) * penalty).sum()))
        return scores


def _by_length(references: References, terms: np.ndarray) -> np.ndarray:
    """[length, term]: the summed value of each term in the references of each length."""
    order = terms.argsort()
    columns = order[terms[order].searchsorted(references.terms).clip(max=len(terms) - 1)]
    found = terms[columns] == references.terms
    sums = np.zeros((references.lengths.max(initial=0) + 1, len(terms)))
    np.add.at(sums, (references.lengths[found], columns[found]), references.values[found])
    return sums
