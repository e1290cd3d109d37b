"""How a model's words are spaced and capitalised, as tables that caption.py can follow.

showtell's own rules need Unicode properties that Python's `re` lacks. A vocabulary is finite, so
each word is written by those rules beside a plain word, and what happens there is noted.
"""

from typing import Any

from showtell.datasets.words import SPLIT_CANNOT, TIBETAN_GAP, TSHEG, write
from showtell.model_folder.folder import Card

PLAIN = "xx"  # a word to which no rule applies


def spelling_rules(card: Card, vocabulary: list[str]) -> dict[str, Any]:
    words = [card.capitals.get(word, word) for word in vocabulary]

    def written(*some: str) -> str:
        return write(some, card.wording)

    def ends_in_a_capital(*before: str) -> bool:
        return written(PLAIN, *before, PLAIN).endswith(PLAIN.title())

    rules: dict[str, Any] = {
        "words": words,
        "collapse_repeats": card.settings.decode.collapse_repeats,
        "capitalised": {word: written(word) for word in words if written(word) != word},
        "no_space_before": [],
        "no_space_after": [],
        "stops": [],  # a capital follows them
        "brackets": [],  # a capital that is due passes over them
        "replace": {} if card.wording == "tokens" else {TIBETAN_GAP.pattern: TSHEG},
    }
    if card.wording == "sentences":
        rules["replace"][SPLIT_CANNOT.pattern] = ""
    for number, word in enumerate(words):
        between = written(PLAIN, word, PLAIN)[len(PLAIN) : -len(PLAIN)]
        if not between.startswith(" "):
            rules["no_space_before"].append(number)
        if not between.endswith(" "):
            rules["no_space_after"].append(number)
        if ends_in_a_capital(word):
            rules["stops"].append(number)
        elif ends_in_a_capital(".", word):
            rules["brackets"].append(number)
    return rules
