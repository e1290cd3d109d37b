"""Choosing among an image's captions by the CIDEr that each can expect (minimum Bayes risk).

The unknown references are stood in for by the captions of the nearest training photos, and by the
model's own samples. The constants were chosen on the validation splits of Flickr8k and UCM.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import permutations

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from showtell.datasets.languages import language_of
from showtell.metrics.cider import CiderD, References, mixed
from showtell.model_folder.neighbours import Neighbours

NEAREST = 256
RIDGE = 0.5
SAMPLES_WEIGHT = 0.1
TEMPERATURE = 0.7
SPLICED = 8  # of the best candidates
SHORTLIST = 16  # of the best, splices too, which `decode.less_likely` judges
COSINE_WEIGHT = 3.0  # so 0.01 more cosine with the photo is worth 0.03 CIDEr
RIVALS = 20  # training photos that a text fits best
PREDICTED_WORDS = 2000
WORDS_RIDGE = 2.0
MOST_COUNTED = 10_000  # photos for the document frequencies, which bounds the time to load
MOST_CAPTIONS = 10  # of a neighbour
MOST_CACHED = 32_768  # neighbours' n-grams, of about 5 kB each
NO_RERANKING = "Nothing was re-ranked: this SigLIP knows English only, and the captions are not."

Words = tuple[str, ...]
# For each of the nearest photos: its place in the index, and its weight.
Nearest = tuple[list[int], np.ndarray]


class Consensus:
    def __init__(
        self,
        neighbours: Neighbours,
        as_scored: Callable[[Words], Sequence[str]] = tuple,
        photos: int = 1,
    ) -> None:
        """`photos` is the most that an indexed item has."""
        self.as_scored = as_scored
        self.stored = torch.from_numpy(neighbours.embeddings).float()
        self.captions = neighbours.captions
        every = math.ceil(len(self.captions) / MOST_COUNTED)
        counted = [[caption.split() for caption in group] for group in self.captions[::every]]
        self.cider = CiderD(counted)
        self.centre = self.stored.mean(0)
        centred = normalize(self.stored - self.centre)
        if photos == 1:
            self.projection = _towards_words(centred[::every], _bags(counted, self.cider))
        else:  # a bag of words has no order, so it would take "after, before" for "before, after"
            self.projection = torch.eye(centred.size(1))
        self.embeddings = normalize(centred @ self.projection)  # [N, D]
        self._references = lru_cache(MOST_CACHED)(self._references_anew)

    def _references_anew(self, photo: int) -> References:
        return self.cider.references(
            [text.split() for text in self.captions[photo][:MOST_CAPTIONS]]
        )

    def language(self, stated: str) -> str:
        return language_of([caption for group in self.captions for caption in group], stated)

    def nearest(self, embeddings: np.ndarray, left_out: int | None = None) -> Iterator[Nearest]:
        """Each photo's nearest training photos, weighted so that their mix best rebuilds it.

        This is ridge regression. Unlike a mean, it counts near-duplicates once, and subtracts
        what the photo does not show.
        """
        queries = normalize((torch.from_numpy(embeddings).float() - self.centre) @ self.projection)
        similarities = queries @ self.embeddings.T
        count = len(self.embeddings)
        if left_out is not None:
            similarities[:, left_out] = -torch.inf
            count -= 1
        best = similarities.topk(min(NEAREST, count))
        for cosines, photos in zip(best.values, best.indices, strict=True):
            near = self.embeddings[photos]
            weights = torch.linalg.solve(near @ near.T + RIDGE * torch.eye(len(near)), cosines)
            yield photos.tolist(), weights.numpy()

    def by_the_others(self, photo: int, captions: Sequence[Sequence[str]]) -> list[float]:
        """The CIDEr that captions of an indexed photo can expect, were its own not known."""
        ((photos, weights),) = self.nearest(self.stored[photo, None].numpy(), left_out=photo)
        if not photos:
            return [0.0] * len(captions)
        return self.cider.against(captions, mixed([*map(self._references, photos)], weights))

    def rank(
        self,
        candidates: Sequence[Words],
        samples: Sequence[Words],
        nearest: Nearest,
        allowed: Callable[[Words], bool],
    ) -> dict[Words, float]:
        """The candidates and the `allowed` splices of the best, with their CIDEr, best first."""
        photos, weights = nearest
        drawn = self.cider.references([*map(self.as_scored, samples)])
        groups = [*map(self._references, photos), drawn]
        references = mixed(groups, [*weights, SAMPLES_WEIGHT])
        expected: dict[Words, float] = {}

        def ranked(captions: Sequence[Words]) -> list[Words]:
            if new := [words for words in dict.fromkeys(captions) if words not in expected]:
                scores = self.cider.against([*map(self.as_scored, new)], references)
                expected.update(zip(new, scores, strict=True))
            return sorted(expected, key=lambda words: -expected[words])

        best = ranked(candidates)[:SPLICED]
        order = ranked([words for words in splices(best) if allowed(words)])
        return {words: expected[words] for words in order}

    def reranked(self, ranked: dict[Words, float], texts: Tensor, photo: np.ndarray) -> list[Words]:
        """Reorder the first captions, whose embeddings `texts` holds, by their fit to the photo.

        A text that fits many training photos as well as this one gains nothing by its cosine.
        """
        cosines = texts @ self.stored.T / self.stored.norm(dim=1)
        rivals = cosines.topk(min(RIVALS, len(self.stored))).values.mean(1)
        gains = texts @ normalize(torch.tensor(photo).float(), dim=0) - rivals
        order = list(ranked)
        scores = {
            words: ranked[words] + COSINE_WEIGHT * gain
            for words, gain in zip(order, gains.tolist(), strict=False)
        }
        return sorted(scores, key=lambda words: -scores[words]) + order[len(scores) :]


def _bags(photos: Sequence[Sequence[Sequence[str]]], cider: CiderD) -> Tensor:
    """[N, V]: the mean of each photo's captions, as unit tf-idf vectors of the commonest words."""
    counts = Counter(word for group in photos for words in group for word in words)
    idf = {w: cider.idf.get(w, cider.rarest) for w, _ in counts.most_common(PREDICTED_WORDS)}
    columns = {word: i for i, word in enumerate(filter(idf.get, idf))}
    bags = np.zeros((len(photos), len(columns)), np.float32)
    for bag, group in zip(bags, photos, strict=True):
        for words in group:
            known = {columns[word]: idf[word] for word in words if word in columns}
            scale = len(group) * math.hypot(*known.values())
            for column, weight in known.items():
                bag[column] += weight / scale
    return torch.from_numpy(bags)


def _towards_words(embeddings: Tensor, bags: Tensor) -> Tensor:
    """[D, D]: stretches the directions that predict words, so that near photos share theirs."""
    gram = embeddings.T @ embeddings + WORDS_RIDGE * torch.eye(embeddings.size(1))
    weights = torch.linalg.solve(gram, embeddings.T @ bags)
    values, vectors = torch.linalg.eigh(weights @ weights.T)
    return vectors * values.clamp(min=1e-12) ** 0.25


def splices(captions: Sequence[Words]) -> Iterator[Words]:
    """The start of one with the end of another, joined where they share two words in a row."""
    for first, second in permutations(captions, 2):
        for i in range(len(first) - 1):
            for j in range(len(second) - 1):
                if first[i : i + 2] == second[j : j + 2]:
                    yield first[:i] + second[j:]
