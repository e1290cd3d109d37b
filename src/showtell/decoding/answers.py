"""A caption as the JSON row that `showtell caption` and `showtell serve` give for a photo."""

from typing import TYPE_CHECKING, Any

from showtell.datasets.words import as_sentence

if TYPE_CHECKING:
    from showtell.decoding.generator import Caption


def answer(image: str, best: "Caption", sentence: bool, alternatives: bool) -> dict[str, Any]:
    texts = [
        {"caption": as_sentence(each.text) if sentence else each.text, "log_prob": each.log_prob}
        for each in (best, *best.alternatives[1:])
    ]
    row = {"image": image, **texts[0], "confidence": best.confidence, "unfamiliar": best.unfamiliar}
    if alternatives:
        row["alternatives"] = texts
    return row
