"""What every caption format is read into."""

import re
import unicodedata
from dataclasses import dataclass, field
from typing import NamedTuple

from showtell.datasets.names import clean_name

MAX_CAPTION_CHARACTERS = 10_000
_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\ufeff]")  # left by exports
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(slots=True)
class Entry:
    """What a file says about one image, beside its captions."""

    id: int | str | None = None
    split: str | None = None
    domain: str | None = None
    url: str | None = None


class Record(NamedTuple):
    image: str
    caption: str  # may be empty
    place: str


@dataclass
class Records:
    """Captions in file order. Readers note each problem and go on, to tell all at once."""

    images: dict[str, Entry] = field(default_factory=dict)
    captions: list[Record] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def image(self, name: object, place: str, id: object = None, split: object = None) -> str:
        name = clean_name(cell_text(name))
        if not name or not _is_whole(name):
            self.problems.append(f"{place}: no readable image name")
        entry = self.images.setdefault(name, Entry())
        if isinstance(id, int | str) and id != "":
            if entry.id is not None and str(entry.id) != str(id):
                self.problems.append(f"{place}: {name} has two ids, {entry.id} and {id}")
            entry.id = id
        if given := cell_text(split).strip().lower():
            if given not in SPLIT_NAMES:
                self.problems.append(f"{place}: split '{given}' is not train, val or test")
            elif entry.split not in (None, SPLIT_NAMES[given]):
                self.problems.append(f"{place}: {name} is in both {entry.split} and {given}")
            else:
                entry.split = SPLIT_NAMES[given]
        return name

    def caption(self, image: str, value: object, place: str) -> None:
        text = cell_text(value)
        if isinstance(value, dict | list):
            self.problems.append(f"{place}: the caption of {image} is not text")
        elif len(text) > MAX_CAPTION_CHARACTERS:
            self.problems.append(
                f"{place}: a caption of {len(text):,} characters is past the limit of "
                f"{MAX_CAPTION_CHARACTERS:,}"
            )
        elif not _is_whole(text):
            self.problems.append(f"{place}: the caption holds half of a character; type it again")
        else:
            text = " ".join(unicodedata.normalize("NFC", _CONTROL.sub("", text)).split())
            self.captions.append(Record(image, text, place))


def cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():  # spreadsheets keep ids as floats
        value = int(value)
    return "" if value is None else str(value)


def _is_whole(text: str) -> bool:
    return text.isascii() or not any("\ud800" <= character <= "\udfff" for character in text)
