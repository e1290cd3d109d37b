"""Choosing among an image's captions by the CIDEr that each can expect (minimum Bayes risk).

The unknown references are stood in for by the captions of the nearest training photos, and by the
model's own samples. The constants were chosen on the validation splits of Flickr8k and UCM.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import permutations

import numpy as np
import torch
from torch.nn.functional import normalize

from showtell.metrics.cider import CiderD, Vector, similarities
from showtell.model_folder.neighbours import Neighbours

NEAREST = 256
RIDGE = 0.5
SAMPLES_WEIGHT = 0.125
TEMPERATURE = 0.5
SPLICED = 6  # of the best candidates
PLACES_A_COSINE = 150  # so 0.01 more cosine with the photo lifts a caption by 1.5 places
MOST_COUNTED = 10_000  # photos for the document frequencies, which bounds the time to load
MOST_CAPTIONS = 10  # of a neighbour

Words = tuple[str, ...]
# For each of the nearest photos: its place in the index, and its weight.
Nearest = tuple[list[int], np.ndarray]


class Consensus:
    def __init__(self, neighbours: Neighbours) -> None:
        stored = torch.from_numpy(neighbours.embeddings).float()
        self.centre = stored.mean(0)
        self.embeddings = normalize(stored - self.centre)  # [N, D]
        self.captions = neighbours.captions
        counted = self.captions[:: -(-len(self.captions) // MOST_COUNTED)]
        self.cider = CiderD([caption.split() for caption in group] for group in counted)
        self._vectors = lru_cache(8192)(self._vectors_anew)

    def _vectors_anew(self, photo: int) -> list[Vector]:
        return [
            self.cider.vector(caption.split()) for caption in self.captions[photo][:MOST_CAPTIONS]
        ]

    def nearest(self, embeddings: np.ndarray) -> Iterator[Nearest]:
        """Weighted by ridge regression: as that mix of them which best rebuilds each embedding.

        Unlike a mean, it counts near-duplicates once, and subtracts what the photo does not show.
        """
        queries = normalize(torch.from_numpy(embeddings).float() - self.centre)
        best = (queries @ self.embeddings.T).topk(min(NEAREST, len(self.embeddings)))
        for cosines, photos in zip(best.values, best.indices, strict=True):
            near = self.embeddings[photos]
            weights = torch.linalg.solve(near @ near.T + RIDGE * torch.eye(len(near)), cosines)
            yield photos.tolist(), weights.numpy()

    def rank(
        self,
        candidates: Sequence[Words],
        samples: Sequence[Words],
        nearest: Nearest,
        allowed: Callable[[Words], bool],
    ) -> list[Words]:
        """The candidates and the `allowed` splices of the best ones, best first."""
        groups = [*map(self._vectors, nearest[0]), [*map(self.cider.vector, samples)]]
        sizes = np.array([len(group) for group in groups])
        weights = np.repeat(np.append(nearest[1], SAMPLES_WEIGHT) / sizes, sizes)
        references = [vector for group in groups for vector in group]
        expected: dict[Words, float] = {}

        def ranked(captions: Sequence[Words]) -> list[Words]:
            if new := [words for words in dict.fromkeys(captions) if words not in expected]:
                found = similarities([*map(self.cider.vector, new)], references)
                expected.update(zip(new, (found * weights).sum(1), strict=True))
            return sorted(expected, key=lambda words: -expected[words])

        return ranked([*filter(allowed, splices(ranked(candidates)[:SPLICED]))])


def reranked(captions: Sequence[Words], cosines: np.ndarray) -> list[Words]:
    """The first ones, of which the cosines are given, in a new order."""
    order = np.argsort(np.arange(len(cosines)) - PLACES_A_COSINE * cosines, kind="stable")
    return [*(captions[i] for i in order), *captions[len(cosines) :]]


def splices(captions: Sequence[Words]) -> Iterator[Words]:
    """The start of one with the end of another, joined where they share two words in a row."""
    for one, other in permutations(captions, 2):
        for i in range(len(one) - 1):
            for j in range(len(other) - 1):
                if one[i : i + 2] == other[j : j + 2]:
                    yield one[:i] + other[j:]
