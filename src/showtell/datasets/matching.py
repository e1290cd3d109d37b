"""The names in caption files and split lists, matched to photos and to each other."""

import re
from dataclasses import replace
from pathlib import Path

from showtell.datasets.names import Finder, clean_name
from showtell.datasets.records import Entry, Record, Records
from showtell.errors import some
from showtell.io.text import read_text


def find_photo(finder: Finder, name: str, entry: Entry) -> list[str]:
    return (finder.find(entry.photo) if entry.photo else []) or finder.find(name)


def _ambiguous(name: str, found: list[str]) -> str:
    return f"'{name}' could be {some(found, 4)}; give its whole name, with its folder"


def name_after_photos(records: Records, paths: dict[str, str]) -> None:
    """Call each image by its photo's name. One without a photo keeps the name it was given."""
    finder = Finder(paths)
    given = records.images
    names: dict[str, str] = {}
    folders: dict[str, str] = {}
    records.images = {}
    for name, entry in given.items():
        found = find_photo(finder, name, entry)
        if len(found) > 1:
            records.problems.append(_ambiguous(name, found))
        photo = found[0] if len(found) == 1 else name
        if "/" in name and folders.setdefault(photo, name).casefold() != name.casefold():
            records.problems.append(f"'{name}' and '{folders[photo]}' both match only {photo}")
        names[name] = records.image(photo, f"'{name}'", entry.id, entry.split)
        merged = records.images[photo]
        for heading, values in entry.extra.items():
            merged.add_extra(heading, values)
        records.images[photo] = replace(
            entry,
            id=merged.id,
            split=merged.split,
            files=merged.files + entry.files,
            extra=merged.extra,
        )
    records.captions = [Record(names[image], *rest) for image, *rest in records.captions]


def apply_split_lists(records: Records, lists: dict[str, str], encoding: str | None) -> None:
    finder = Finder(records.images)
    by_id = {str(entry.id): [name] for name, entry in records.images.items()}
    for split, path in lists.items():
        listed = 0
        text = read_text(Path(path).expanduser(), encoding, records.warnings.append)
        for number, line in enumerate(text.splitlines(), 1):
            place = f"{path}, line {number}"
            name = clean_name(line.strip('", \t;'))
            if not name or name.startswith("#"):
                continue
            found = sorted({*finder.find(name), *by_id.get(name, [])})
            if len(found) == 1:
                records.image(found[0], place, split=split)
                listed += 1
            elif found:
                records.problems.append(f"{place}: {_ambiguous(name, found)}")
            elif number > 1 or re.search(r"[.\d]", name):  # else a heading
                records.problems.append(f"{place}: '{name}' is not among the captioned images")
        if not listed:
            records.problems.append(f"{path}: the {split} split is empty")
