"""Plain facts about a system's captions that expose a gamed score."""

from collections.abc import Sequence

# A caption that ends on one of these has broken off.
DANGLING = frozenset(
    "a an the and or but of in on at to with by for from into onto near as is are that "
    "while his their its".split()
)


def diagnose(captions: Sequence[str], language: str) -> dict[str, float | None]:
    """Captions are tokenised. All but the length and the vocabulary are shares of them."""
    words, count = [caption.split() for caption in captions], len(captions)
    dangling = sum(bool(one) and one[-1] in DANGLING for one in words)
    return {
        "distinct_captions": len(set(captions)) / count,
        "vocabulary_used": len({word for one in words for word in one}),
        "mean_length": sum(map(len, words)) / count,
        "dangling_endings": dangling / count if language == "en" else None,
    }
