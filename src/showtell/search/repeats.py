"""Loops: n-grams that a text says twice."""

from collections.abc import Hashable, Sequence
from itertools import count

SHORTEST = 3  # pairs such as "of the" come twice in any long text
REPEATING = 0.05  # the share of training texts that `auto` may rule out


def repeats(words: Sequence[Hashable], length: int) -> int:
    """How many of its n-grams of this length it has said before. None under a length of 0."""
    grams = list(zip(*(words[i:] for i in range(length)), strict=False))
    return len(grams) - len(set(grams))


def rarely_repeated(texts: Sequence[Sequence[Hashable]]) -> int:
    """The shortest length of n-gram that hardly any of these texts says twice."""
    allowed = REPEATING * len(texts)
    for length in count(SHORTEST):
        texts = [words for words in texts if repeats(words, length)]
        if len(texts) <= allowed:
            break
    return length


def is_a_loop(words: Sequence[str]) -> bool:
    """Whether a quarter of it has been said before, which people's texts hardly ever reach."""
    return 4 * repeats(words, SHORTEST) >= len(words) > 0
