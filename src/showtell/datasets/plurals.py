"""English plurals of class names."""

_IRREGULAR = {
    "person": "people",
    "man": "men",
    "woman": "women",
    "child": "children",
    "mouse": "mice",
    "goose": "geese",
    "knife": "knives",
    "calf": "calves",
    "ox": "oxen",
    "gentleman": "gentlemen",
    "policeman": "policemen",
    "sheep": "sheep",
    "skis": "ski",
    "scissors": "scissors",
}


def forms(name: str) -> list[tuple[str, ...]]:
    """An English class name as it is, and in the other number."""
    *first, last = name.lower().split()
    if last in _IRREGULAR:
        other = _IRREGULAR[last]
    elif last.endswith(("s", "x", "z", "ch", "sh")):
        other = last + "es"
    elif last.endswith("y") and last[-2:-1] not in "aeiou":
        other = last[:-1] + "ies"
    else:
        other = last + "s"
    return list(dict.fromkeys([(*first, last), (*first, other)]))
