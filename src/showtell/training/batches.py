"""The numbered captions that training reads, and the order in which it reads them."""

import math
from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from showtell.datasets.words import Wording
from showtell.io.streams import batched

# A step's images, each with the numbers of its captions that the step reads.
Indices = list[tuple[int, Sequence[int]]]
MOST_CAPTIONS_TOGETHER = 10  # so that one much-described image does not pad a whole batch


@dataclass
class Corpus:
    words: list[str]
    max_words: int
    language: str
    images: list[str]  # of the training split
    captions: list[list[list[int]]]  # [image][caption], with the end token unless cut off
    buckets: list[list[list[int]]]  # for each length, its (image, caption) pairs
    references: dict[str, list[str]]  # of training and validation images, tokenised for scoring
    validation: list[str]
    wording: Wording = "words"
    capitals: dict[str, str] = field(default_factory=dict)

    def without(self, names: Collection[str]) -> "Corpus":
        """The same, but for these training images."""
        if not names:
            return self
        kept = {n: c for n, c in zip(self.images, self.captions, strict=True) if n not in names}
        return replace(
            self,
            images=list(kept),
            captions=list(kept.values()),
            buckets=length_buckets(list(kept.values())),
            references={n: texts for n, texts in self.references.items() if n not in names},
        )


def length_buckets(captions: list[list[list[int]]]) -> list[list[list[int]]]:
    buckets: dict[int, list[list[int]]] = {}
    for image, its_captions in enumerate(captions):
        for number, caption in enumerate(its_captions):
            buckets.setdefault(len(caption), []).append([image, number])
    return [buckets[length] for length in sorted(buckets)]


class Batcher:
    """An epoch's steps follow from the seed and the epoch alone, so a run can resume anywhere."""

    def __init__(
        self, corpus: Corpus, available: Container[str], batching: str, batch: int, seed: int
    ) -> None:
        """`batch` counts captions. Under `batching="whole"` it counts images."""
        kept = [i for i, name in enumerate(corpus.images) if name in available]
        counts = {i: len(corpus.captions[i]) for i in kept}
        self.seed = seed
        self.batch = batch
        self.pools: list[Indices]  # a step draws from one pool
        if batching == "whole":
            self.pools = [[(i, range(min(counts[i], MOST_CAPTIONS_TOGETHER))) for i in kept]]
        elif batching == "image":
            groups = MOST_CAPTIONS_TOGETHER
            self.pools = [[(i, g) for i in kept for g in batched(range(counts[i]), groups)]]
            self.batch = max(1, round(batch * len(self.pools[0]) / sum(counts.values())))
        else:
            self.pools = [[(i, (n,)) for i, n in pairs if i in counts] for pairs in corpus.buckets]
            if batching == "caption":
                self.pools = [[pair for pool in self.pools for pair in pool]]

    def __len__(self) -> int:
        return sum(math.ceil(len(pool) / self.batch) for pool in self.pools)

    def epoch(self, number: int) -> list[Indices]:
        rng = np.random.default_rng([self.seed, number])
        steps = [
            step
            for pool in self.pools
            for step in batched((pool[i] for i in rng.permutation(len(pool))), self.batch)
        ]
        return [steps[i] for i in rng.permutation(len(steps))]
