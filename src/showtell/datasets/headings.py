"""What a column's heading says that it holds."""

import re
from collections.abc import Iterable, Sequence

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}

# Headings as `plain` spells them. In a tuple, the first is the best.
_PHOTO = "(image|img|photo|picture|pic)"
ID = (f"({_PHOTO}|coco)id", "imagekey")
IMAGE = (f"{_PHOTO}?file(name|path)?", f"{_PHOTO}(name|path|s)?", "path", *ID)
ANY_NAME = ("name", "id")
_TEXT = "(caption|cap|text|sentence|description)s?"
ANSWER = "gpt|assistant"
CAPTION = (
    f"{_PHOTO}?(caption|cap)s?(text|str)?",
    "sentences?(raw)?",
    "raw",
    "text",
    "alttext",
    f"{_PHOTO}?descriptions?",
    "comments?",
    ANSWER,
)
REFERENCE = (
    f"(references?|refs?|groundtruths?|gts?|truth|gold|actual)({_TEXT})?|{_TEXT}(gt|ref|true)"
    f"|(true|actual|target|human|real){_TEXT}"
)
PREDICTION = (
    f"(predictions?|predicted|predict|preds?|generated|hypothes[ie]s|hyps?|candidates?)({_TEXT})?"
    f"|{_TEXT}(pred|predicted|generated)|(gen|model|output){_TEXT}"
)
CREDIT = (
    f"{_PHOTO}?(photographer|credits?|author|artist|creator|owner|copyright|rights|licen[cs]e"
    "|source|attribution|annotator|user|by)(name)?"
)
# Lists of what is in a photo, whose texts do not describe the whole.
PARTS = "(object|region|b?box|detection|segment|instance|crop)e?s|entities"


def plain(heading: str) -> str:
    """Its letters in lower case, so that `Caption 2` is `caption`."""
    return re.sub(r"[\W_\d]+", "", heading.casefold())


def heading_key(heading: str) -> str:
    """`Patient ID` and `patient_id` are one heading. Digits count, unlike in `plain`."""
    return re.sub(r"[\W_]+", "", heading.casefold())


def best_fits(headings: Iterable[str], patterns: Iterable[str]) -> list[str]:
    """The headings that fit the first pattern that any fits."""
    spelled = {heading: plain(heading) for heading in headings}
    groups = ([h for h in spelled if re.fullmatch(pattern, spelled[h])] for pattern in patterns)
    return next(filter(None, groups), [])


def heads_images(headings: Iterable[str]) -> bool:
    return bool(best_fits(headings, IMAGE + ANY_NAME))


def heads_captions(headings: Iterable[str]) -> bool:
    return bool(best_fits(headings, (*CAPTION, REFERENCE, PREDICTION)))


def is_header(cells: Sequence[str]) -> bool:
    return heads_images(cells) and heads_captions(cells)


def heads_several(heading: str) -> bool:
    """As `captions` does, unlike `caption` and `tokens`."""
    return plain(heading).endswith("s") and not plain(heading).endswith(("tokens", "words"))


def role_of(heading: str) -> str | None:
    """PREDICTION, REFERENCE or None. `predictions.text` has the role of its parent."""
    *parents, last = map(plain, heading.split("."))
    parts = [plain(heading), last, *(parents if best_fits([last], CAPTION) else [])]
    return next((role for role in (PREDICTION, REFERENCE) if best_fits(parts, [role])), None)
