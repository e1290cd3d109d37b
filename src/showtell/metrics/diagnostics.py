"""Plain facts about a system's captions that expose a gamed score."""

from collections.abc import Sequence

# A caption that ends on one of these has broken off.
DANGLING = frozenset(
    "a an the and or but of in on at to with by for from into onto near as is are that "
    "while his their its".split()
)


def diagnose(captions: Sequence[str], language: str) -> dict[str, float | None]:
    """Of tokenised captions. The distinct and the dangling ones are given as shares."""
    count = len(captions)
    sentences = [caption.split() for caption in captions]
    dangling = sum(words[-1] in DANGLING for words in sentences if words)
    return {
        "distinct_captions": len(set(captions)) / count,
        "vocabulary_used": len({word for words in sentences for word in words}),
        "mean_length": sum(map(len, sentences)) / count,
        "dangling_endings": dangling / count if language == "en" else None,
    }
