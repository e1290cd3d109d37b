"""The names in caption files and split lists, matched to photos and to each other."""

import re
from dataclasses import replace
from pathlib import Path

from showtell.datasets.items import item_name, photos_of
from showtell.datasets.names import Finder, clean_name
from showtell.datasets.records import Entry, Record, Records
from showtell.errors import some
from showtell.io.text import read_text


def find_photos(finder: Finder, name: str, entry: Entry) -> dict[str, list[str]]:
    """For each photo of an item, every name that could be meant."""
    surer = entry.surer_names(name)
    return {
        photo: (finder.find(surer[photo]) if photo in surer else []) or finder.find(photo)
        for photo in photos_of(name)
    }


def _ambiguous(name: str, found: list[str]) -> str:
    return f"'{name}' could be {some(found, 4)}; give its whole name, with its folder"


def name_after_photos(records: Records, paths: dict[str, str]) -> None:
    """Call each image by its photo's name. One without a photo keeps the name it was given."""
    finder = Finder(paths)
    given = records.images
    names: dict[str, str] = {}
    folders: dict[str, str] = {}
    records.images = {}

    def match(name: str, found: list[str]) -> str:
        if len(found) > 1:
            records.problems.append(_ambiguous(name, found))
        photo = found[0] if len(found) == 1 else name
        if "/" in name and folders.setdefault(photo, name).casefold() != name.casefold():
            records.problems.append(f"'{name}' and '{folders[photo]}' both match only {photo}")
        return photo

    for name, entry in given.items():
        found = find_photos(finder, name, entry)
        item = item_name(match(photo, found[photo]) for photo in photos_of(name))
        names[name] = records.image(item, f"'{name}'", entry.id, entry.split)
        merged = records.images[item]
        for heading, values in entry.extra.items():
            merged.add_extra(heading, values)
        records.images[item] = replace(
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
