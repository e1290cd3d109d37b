"""CIDEr-D with fixed document frequencies, fast enough to be a reward."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Words = Sequence[str]
ORDERS = range(1, 5)
SIGMA = 6.0


class _Vector(NamedTuple):
    weights: list[dict[str, float]]  # tf-idf by n-gram, for each order
    norms: list[float]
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

    def _vector(self, words: Words) -> _Vector:
        weights: list[dict[str, float]] = [{} for _ in ORDERS]
        for order, table in zip(ORDERS, weights, strict=True):
            for gram in _ngrams(words, order):
                table[gram] = table.get(gram, 0.0) + self.idf.get(gram, self.rarest)
        # pycocoevalcap takes a caption's length to be its number of bigrams.
        return _Vector(weights, [math.hypot(*t.values()) for t in weights], max(len(words) - 1, 0))

    def scores(self, captions: Sequence[Words], references: Sequence[Words]) -> list[float]:
        """Several captions of one image."""
        targets = [self._vector(words) for words in references]
        scale = 10 / len(ORDERS) / len(targets)
        vectors = map(self._vector, captions)
        return [scale * sum(_similarity(v, target) for target in targets) for v in vectors]


def _similarity(caption: _Vector, reference: _Vector) -> float:
    total = 0.0
    for own, other, norm, other_norm in zip(
        caption.weights, reference.weights, caption.norms, reference.norms, strict=True
    ):
        if norm and other_norm:
            overlap = sum(min(w, other[g]) * other[g] for g, w in own.items() if g in other)
            total += overlap / (norm * other_norm)
    return total * math.exp(-((caption.length - reference.length) ** 2) / (2 * SIGMA**2))
