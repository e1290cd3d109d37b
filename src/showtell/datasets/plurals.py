"""English plurals and singulars of class names."""

_IRREGULAR = {
    "person": "people",
    "man": "men",
    "woman": "women",
    "child": "children",
    "mouse": "mice",
    "goose": "geese",
    "foot": "feet",
    "tooth": "teeth",
    "knife": "knives",
    "ox": "oxen",
    "sheep": "sheep",
    "skis": "ski",  # COCO names this class in the plural
    "scissors": "scissors",
}
# Words with these endings may have this plural as well as the regular one.
_ENDINGS = {
    "man": "men",
    "lf": "lves",
    "af": "aves",
    "rf": "rves",
    "oof": "ooves",
    "ief": "ieves",
    "ife": "ives",
    "o": "oes",
    "ctus": "cti",
    "gus": "gi",
    "leus": "lei",
    "rva": "rvae",
    "nna": "nnae",
    "ium": "ia",
}
# Without their ending, these would be other words.
_ONLY_PLURAL = frozenset("glasses shorts pants jeans tights stairs graphics".split())


def forms(name: str) -> list[tuple[str, ...]]:
    """The words of an English class name as it is, and then in the plural."""
    *first, last = name.lower().split()
    return [(*first, word) for word in dict.fromkeys([last, *_plurals(last)])]


def singulars(name: str) -> list[str]:
    """The names of which this one could be the plural. Some are no words, and match nothing."""
    *first, last = name.split(" ")
    if last in _ONLY_PLURAL:
        return []
    endings = {"": "s", "y": "ies"} | _ENDINGS | _IRREGULAR
    guesses = [last.removesuffix(plural) + singular for singular, plural in endings.items()]
    guesses.append(last.removesuffix("es"))
    found = [word for word in dict.fromkeys(guesses) if word != last and last in _plurals(word)]
    return [" ".join([*first, word]) for word in found if word]


def _plurals(word: str) -> list[str]:
    if word in _IRREGULAR:
        return [_IRREGULAR[word]]
    if word.endswith(("s", "x", "z", "ch", "sh")):
        regular = word + "es"
    elif word.endswith("y") and word[-2:-1] not in "aeiou":
        regular = word[:-1] + "ies"
    else:
        regular = word + "s"
    others = [
        word.removesuffix(ending) + plural
        for ending, plural in _ENDINGS.items()
        if word.endswith(ending)
    ]
    return [regular, *others]
