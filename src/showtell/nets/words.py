"""Words into a network and out of it: learned tables, or frozen vectors for novel words."""

import torch
from torch import Tensor, nn


class LearnedWords(nn.Module):
    def __init__(self, count: int, width: int, bias: bool) -> None:
        super().__init__()
        self.table = nn.Embedding(count, width)
        self.output = nn.Linear(width, count, bias=bias)

    def embed(self, words: Tensor) -> Tensor:
        return self.table(words)

    def score(self, hidden: Tensor) -> Tensor:
        return self.output(hidden)


class FrozenWords(nn.Module):
    """No weight belongs to one word, so a word that training never saw can be read and scored."""

    def __init__(self, count: int, width: int, vector_width: int) -> None:
        super().__init__()
        self.inward = nn.Linear(vector_width, width)
        self.outward = nn.Linear(width, vector_width)
        self.vectors = nn.Linear(vector_width, count, bias=False).requires_grad_(False)

    def embed(self, words: Tensor) -> Tensor:
        return self.inward(nn.functional.embedding(words, self.vectors.weight))

    def score(self, hidden: Tensor) -> Tensor:
        return self.vectors(self.outward(hidden))

    def append(self, vectors: Tensor) -> None:
        table = torch.cat([self.vectors.weight, vectors.to(self.vectors.weight)])
        self.vectors.weight = nn.Parameter(table, requires_grad=False)


def make_words(
    count: int, width: int, vector_width: int | None, bias: bool
) -> LearnedWords | FrozenWords:
    if vector_width:
        return FrozenWords(count, width, vector_width)
    return LearnedWords(count, width, bias)
