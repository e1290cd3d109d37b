"""How well each text fits its item, by what the other items' photos and texts teach.

A ridge regression predicts a text's terms from its photos' embedding. It is fitted anew without
each fold, so it cannot have learnt the very mistake that it is asked about.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from showtell.datasets.words import has_unspaced, words_of_any_script

PIECE = 4  # letters. Pieces of words stand in for a stemmer, in any language.
MOST_TERMS = 20_000
RIDGE = 0.7  # times the root of the number of items, whose embeddings have length 1
SAMPLE = 2000  # of the other texts and items, which a fit is measured against


class Bags:
    """Texts as sparse vectors of length 1, in which a rare term weighs more."""

    def __init__(self, texts: Sequence[str]) -> None:
        numbers: dict[str, int] = {}

        @cache
        def terms_of(word: str) -> list[int]:
            padded = f" {word} "
            pieces = [padded[i : i + PIECE] for i in range(len(padded) - PIECE + 1)]
            return [numbers.setdefault(term, len(numbers)) for term in (padded, *pieces)]

        bags = [
            np.array(list({term for word in _words(text) for term in terms_of(word)}), np.int32)
            for text in texts
        ]
        counts = np.bincount(np.concatenate(bags), minlength=len(numbers))
        common = np.argsort(-counts, kind="stable")[:MOST_TERMS]
        common = common[counts[common] > 1]
        places = np.full(len(counts), -1, np.int32)
        places[common] = range(len(common))
        self.bags = [places[bag][places[bag] >= 0] for bag in bags]
        self.weights = torch.tensor(np.log((1 + len(texts)) / counts[common])).float()

    def matrix(self, chosen: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """The row, the term and the value of each entry of these texts."""
        bags = [self.bags[text] for text in chosen]
        rows = torch.from_numpy(np.repeat(np.arange(len(bags)), [len(bag) for bag in bags]))
        terms = torch.from_numpy(np.concatenate(bags)).long()
        values = self.weights[terms]
        lengths = torch.zeros(len(bags)).index_add_(0, rows, values**2).sqrt()
        return rows, terms, values / lengths[rows]

    def times(self, chosen: np.ndarray, table: Tensor) -> Tensor:
        """[texts, terms] @ [terms, D]"""
        return _product(*self.matrix(chosen), len(chosen), table)

    def transposed_times(self, chosen: np.ndarray, table: Tensor) -> Tensor:
        """[terms, texts] @ [texts, D]"""
        rows, terms, values = self.matrix(chosen)
        order = terms.argsort(stable=True)
        return _product(terms[order], rows[order], values[order], len(self.weights), table)


def _words(text: str) -> list[str]:
    """Scripts without spaces come by character, and many of their words have two."""
    words = words_of_any_script(text)
    return [*words, *map("".join, pairwise(words))] if has_unspaced(text) else words


def _product(rows: Tensor, columns: Tensor, values: Tensor, count: int, table: Tensor) -> Tensor:
    """Of a sparse matrix of `count` rows, whose entries are sorted by row, and a dense one."""
    starts = torch.searchsorted(rows, torch.arange(count))
    return embedding_bag(columns, table, starts, mode="sum", per_sample_weights=values)


def misfits(
    embeddings: np.ndarray, captions: Sequence[Sequence[str]], folds: np.ndarray
) -> list[float]:
    """For each caption in turn, about what share of the other items it fits better than its own.

    `embeddings` are [items, D], centred. Each item has a caption, and there are several `folds`.
    """
    bags = Bags([text for texts in captions for text in texts])
    counts = np.array([len(texts) for texts in captions])
    owners = np.repeat(np.arange(len(captions)), counts)
    items = torch.from_numpy(embeddings).float()
    shares = torch.from_numpy(1 / counts).float()[:, None]  # each item counts once
    texts_in = {fold: np.flatnonzero(folds[owners] == fold) for fold in np.unique(folds)}

    def terms_by_embedding(fold: int) -> Tensor:
        texts = texts_in[fold]
        return bags.transposed_times(texts, items[owners[texts]] * shares[owners[texts]])

    all_terms = sum(map(terms_by_embedding, texts_in), torch.zeros(()))  # [terms, D]
    ridge = RIDGE * math.sqrt(len(items)) * torch.eye(items.size(1))
    all_squares = items.T @ items + ridge
    random = np.random.default_rng(0)
    some_items = items[random.permutation(len(items))[:SAMPLE]]
    some_texts = random.permutation(len(owners))[:SAMPLE]

    scores = np.empty(len(owners))
    for fold, texts in texts_in.items():
        held_out = items[folds == fold]
        inverse = torch.linalg.inv(all_squares - held_out.T @ held_out)
        terms = all_terms - terms_by_embedding(fold)
        scores[texts] = _share_that_fits_better(
            items[owners[texts]] @ inverse,
            bags.times(texts, terms),
            some_items @ inverse,
            bags.times(some_texts, terms),
        )
    scores[[not len(bag) for bag in bags.bags]] = 0.5  # it shares nothing with any other text
    return scores.tolist()


def _share_that_fits_better(
    items: Tensor, texts: Tensor, other_items: Tensor, other_texts: Tensor
) -> np.ndarray:
    """A fit is the product of an item and a text. Fits are taken to be normally distributed."""
    usual = other_texts.mean(0)
    texts = texts - usual

    def levelled(rows: Tensor) -> Tensor:  # else a striking photo would fit more than its share
        return rows / _deviations(rows, other_texts)[:, None]

    rivals = levelled(other_items)
    lead = ((levelled(items) - rivals.mean(0)) * texts).sum(1) / _deviations(texts, rivals)
    return torch.special.ndtr(-lead.double()).numpy()


def _deviations(rows: Tensor, others: Tensor) -> Tensor:
    """Of each row's products with the others, found without computing those."""
    centred = others - others.mean(0)
    covariance = centred.T @ centred / len(others)
    return ((rows @ covariance) * rows).sum(1).clamp(1e-20).sqrt()
