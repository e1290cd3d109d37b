"""A data set as the pipeline sees it: named images, each with an id, a split and captions."""

import filecmp
import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from showtell.config.data import SPLITS, Dataset
from showtell.datasets.captions import read_captions
from showtell.datasets.names import Finder, clean_name, list_photos
from showtell.datasets.published import NEVER_PUBLISHED, Sources, find_published, layouts
from showtell.datasets.records import Entry, Record, Records
from showtell.errors import ShowtellError, refuse, some
from showtell.io.files import read_text


@dataclass(slots=True)
class Item:
    name: str
    id: int | str
    split: str | None
    domain: str | None = None
    url: str | None = None
    captions: list[str] = field(default_factory=list)


@dataclass
class Manifest:
    items: list[Item]  # sorted by name; only those in a split
    records: Records  # as read, under the items' names
    paths: dict[str, str]  # of the photos that were found
    left_out: int  # images in no split, or with no caption
    whole: int  # items before any `limit`

    def check(self, splits: bool = False) -> None:
        refuse(
            "the data set has problems",
            self.records.problems or (self.empty_splits() if splits else []),
            "Mend these and run again; `showtell check` tests a caption file alone.",
        )

    def sizes(self) -> dict[str, int]:
        counts = Counter(item.split for item in self.items)
        return {split: counts[split] for split in SPLITS}

    def empty_splits(self) -> list[str]:
        """A set with nothing but a test split is only decoded, which is no mistake."""
        sizes = self.sizes()
        if sizes["test"] and not (sizes["train"] or sizes["val"]):
            return []
        remedy = "add images, or list them under `splits:`"
        return [f"the {s} split is empty (sizes: {sizes}); {remedy}" for s in sizes if not sizes[s]]


def hashed_split(name: str) -> str:
    """80/10/10 by the name alone, so that adding images moves none."""
    tenth = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) % 10
    return {8: "val", 9: "test"}.get(tenth, "train")


def find_sources(name: str, settings: Dataset, downloaded: Sequence[str] = ()) -> Sources:
    lists = settings.splits.model_dump(exclude_none=True)
    folders = [*filter(None, [settings.root]), *downloaded]
    if settings.captions or not folders:
        return Sources(settings.captions, lists)
    layout = settings.layout or name
    if published := find_published(layout, folders):
        return Sources(published.captions, lists or published.splits)
    wanted = " or ".join(" + ".join([*c, *s.values()]) for c, s in layouts(layout))
    raise ShowtellError(f"datasets.{name}: found no {wanted} under {some(folders)}.")


def build_manifest(name: str, settings: Dataset, downloaded: Sequence[str] = ()) -> Manifest:
    """With `images:`, names are paths below those folders; otherwise they are the files' own."""
    sources = find_sources(name, settings, downloaded)
    records = read_captions(sources.captions)
    paths = list_photos(settings.images)
    if not sources.captions:
        records.images = {photo: Entry() for photo in paths}
    elif settings.images:
        _rename(records, paths)
    if sources.splits and records.images:
        _apply_lists(records, sources.splits)

    items = {
        image: Item(image, image if e.id is None else e.id, e.split, e.domain, e.url)
        for image, e in sorted(records.images.items())
    }
    for image, caption, place in records.captions:
        if caption:
            items[image].captions.append(caption)
        else:
            records.warnings.append(f"{place}: an empty caption of {image} is dropped")
    captioned = any(item.captions for item in items.values())
    if not any(item.split for item in items.values()):
        for item in items.values():
            item.split = hashed_split(item.name) if captioned and not settings.train_on else "test"
    kept = [
        item
        for item in items.values()
        if item.split and (item.captions or not captioned) and item.name not in NEVER_PUBLISHED
    ]
    owners: dict[str, str] = {}
    for item in kept:
        if (owner := owners.setdefault(str(item.id), item.name)) != item.name:
            records.problems.append(f"{item.name} and {owner} have the same id, {item.id}")
    if not (kept or records.problems):
        records.problems.append(f"found no images in {some(sources.captions or settings.images)}")
    chosen = limited(kept, settings.limit) if settings.limit else kept
    found = {item.name: paths[item.name] for item in chosen if item.name in paths}
    return Manifest(chosen, records, found, len(items) - len(kept), len(kept))


def limited(items: list[Item], limit: int) -> list[Item]:
    """One image of each split, and then each in proportion. A higher limit only adds images."""
    sizes, seen, places = Counter(item.split for item in items), Counter[str | None](), {}
    for item in sorted(items, key=lambda item: hashlib.sha256(item.name.encode()).digest()[8:]):
        before = seen[item.split]
        places[item.name] = (before + 0.5) / sizes[item.split] if before else 0
        seen[item.split] += 1
    chosen = set(sorted(places, key=places.__getitem__)[:limit])
    return [item for item in items if item.name in chosen]


def photo_folders(settings: Dataset, downloaded: Sequence[str]) -> list[str]:
    return settings.images or [*filter(None, [settings.root]), *downloaded]


def locate_photos(manifest: Manifest, settings: Dataset, downloaded: Sequence[str]) -> None:
    """Find a published set's photos at any depth. Copies of one photo are not ambiguous."""
    paths = {} if settings.images else list_photos(photo_folders(settings, downloaded))
    finder = Finder(paths)
    for item in manifest.items:
        found = finder.find(item.name) or finder.find(Path(item.name).name)
        if any(not filecmp.cmp(paths[found[0]], paths[other]) for other in found[1:]):
            manifest.records.problems.append(
                f"'{item.name}' could be {some(found, 4)}, which differ; under `images:`, name "
                "only the folders to use"
            )
        elif found:
            manifest.paths[item.name] = paths[found[0]]


def _ambiguous(name: str, found: list[str]) -> str:
    return f"'{name}' could be {some(found, 4)}; give its whole name, with its folder"


def _rename(records: Records, paths: dict[str, str]) -> None:
    """Call each image by its photo's name. One without a photo keeps the name it was given."""
    finder, given = Finder(paths), records.images
    names: dict[str, str] = {}
    folders: dict[str, str] = {}
    records.images = {}
    for name, entry in given.items():
        found = finder.find(name)
        if len(found) > 1:
            records.problems.append(_ambiguous(name, found))
        photo = found[0] if len(found) == 1 else name
        if "/" in name and folders.setdefault(photo, name).casefold() != name.casefold():
            records.problems.append(f"'{name}' and '{folders[photo]}' both match only {photo}")
        names[name] = records.image(photo, f"'{name}'", entry.id, entry.split)
        records.images[photo].domain, records.images[photo].url = entry.domain, entry.url
    records.captions = [Record(names[image], *rest) for image, *rest in records.captions]


def _apply_lists(records: Records, lists: dict[str, str]) -> None:
    """Split lists replace whatever splits the caption files give."""
    for entry in records.images.values():
        entry.split = None
    finder = Finder(records.images)
    by_id = {str(entry.id): [name] for name, entry in records.images.items()}
    for split, path in lists.items():
        listed = 0
        for number, line in enumerate(read_text(Path(path).expanduser()).splitlines(), 1):
            place, name = f"{path}, line {number}", clean_name(line.strip('", \t;'))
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
