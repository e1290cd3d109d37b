"""A data set as the pipeline sees it: named images, each with an id, a split and captions."""

import filecmp
import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from showtell.cache.paths import labeller
from showtell.config.data import SPLITS, Dataset
from showtell.datasets.captions import read_captions
from showtell.datasets.columns import Request
from showtell.datasets.names import Finder, clean_name, list_photos
from showtell.datasets.published import NEVER_PUBLISHED, Sources, find_published, layouts
from showtell.datasets.records import Entry, Record, Records
from showtell.datasets.split_names import drop_other_splits, named_splits
from showtell.errors import ShowtellError, refuse, some
from showtell.io.files import read_json
from showtell.io.text import read_text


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
    unnamed: int  # photos that the caption files do not name

    @property
    def packed(self) -> bool:
        """Whether photos lie inside the caption files."""
        return any(entry.packed for entry in self.records.images.values())

    def with_own_names(self, problems: dict[str, str]) -> list[str]:
        """Photos' problems, by name. The user never sees an unpacked photo's path."""
        return [
            text.replace(self.paths.get(name, name), name)
            if self.records.images[name].packed
            else text
            for name, text in problems.items()
        ]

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
    # Split lists replace whatever splits the caption files give.
    request = Request(settings.columns, settings.encoding, splits=not sources.splits)
    records = read_captions(sources.captions, request)
    _name_predicted_images(records, sources.captions)
    records.warnings[:0] = (
        records.guesses if settings.captions else []
    )  # a built-in set's are right
    # Without captions, nothing else would tell that photos are missing.
    tolerated = sources.captions or settings.skip_bad_images
    paths = list_photos(
        settings.images, (records.warnings if tolerated else records.problems).append
    )
    if not sources.captions:
        records.images = {photo: Entry() for photo in paths}
    elif settings.images:
        _rename(records, paths)
    if sources.splits and records.images:
        _apply_lists(records, sources.splits, settings.encoding)
    drop_other_splits(records)

    items = {
        image: Item(image, image if e.id is None else e.id, e.split, e.domain, e.url)
        for image, e in sorted(records.images.items())
    }
    for image, caption, _ in records.captions:
        items[image].captions += [caption] if caption else []
    records.warnings += records.dropped
    captioned = any(item.captions for item in items.values())
    unnamed = [photo for photo in paths if photo not in items]
    bare = [name for name, item in items.items() if captioned and not item.captions] + unnamed
    if bare and not records.problems:
        records.warnings.append(
            f"images without a caption are left out ({len(bare)}): {some(bare)}"
        )
    if not any(item.split for item in items.values()):
        splits = {}
        if captioned and not settings.train_on:
            names = [item.name for item in items.values() if item.captions]
            splits = _unstated_splits(records, names, paths)
        for item in items.values():
            item.split = splits.get(item.name, "test")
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
    return Manifest(chosen, records, found, len(items) - len(kept), len(kept), len(unnamed))


def _name_predicted_images(records: Records, files: Sequence[str]) -> None:
    """Our predictions hold ids, which may look like other photos' names. The details hold names."""
    names: dict[str, str] = {}
    for file in filter(labeller, files):
        if (details := Path(file).expanduser().with_name("details") / "test.json").exists():
            names |= {str(one["id"]): one["name"] for one in read_json(details)["captions"]}
    if names:
        records.images = {names.get(image, image): e for image, e in records.images.items()}
        records.captions = [
            Record(names.get(image, image), *rest) for image, *rest in records.captions
        ]


def _unstated_splits(records: Records, names: list[str], photos: dict[str, str]) -> dict[str, str]:
    """As the names of files or folders have them, if they name several; else by hash."""
    named = named_splits(records, names, photos)
    stated = set(named.values())
    lacking = sorted({"val", "test"} - stated) if "train" in stated else []
    for split in lacking:
        records.warnings.append(f"no name says {split}, so a tenth of train becomes {split}")
    splits = {name: hashed_split(name) for name in names}
    for name, split in named.items():
        if split != "train" or splits[name] not in lacking:
            splits[name] = split
    return splits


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
    for item in manifest.items if paths else ():
        found = _find(finder, item.name, manifest.records.images[item.name])
        found = found or finder.find(Path(item.name).name)
        if any(not filecmp.cmp(paths[found[0]], paths[other]) for other in found[1:]):
            manifest.records.problems.append(
                f"'{item.name}' could be {some(found, 4)}, which differ; under `images:`, name "
                "only the folders to use"
            )
        elif found:
            manifest.paths[item.name] = paths[found[0]]


def _find(finder: Finder, name: str, entry: Entry) -> list[str]:
    return (finder.find(entry.photo) if entry.photo else []) or finder.find(name)


def _ambiguous(name: str, found: list[str]) -> str:
    return f"'{name}' could be {some(found, 4)}; give its whole name, with its folder"


def _rename(records: Records, paths: dict[str, str]) -> None:
    """Call each image by its photo's name. One without a photo keeps the name it was given."""
    finder, given = Finder(paths), records.images
    names: dict[str, str] = {}
    folders: dict[str, str] = {}
    records.images = {}
    for name, entry in given.items():
        found = _find(finder, name, entry)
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


def _apply_lists(records: Records, lists: dict[str, str], encoding: str | None) -> None:
    finder = Finder(records.images)
    by_id = {str(entry.id): [name] for name, entry in records.images.items()}
    for split, path in lists.items():
        listed = 0
        text = read_text(Path(path).expanduser(), encoding, records.warnings.append)
        for number, line in enumerate(text.splitlines(), 1):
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
