"""A data set as the pipeline sees it: named images, each with an id, a split and captions."""

import filecmp
import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from showtell.config.data import SPLITS, Dataset
from showtell.datasets import separation, together
from showtell.datasets.captions import read_captions
from showtell.datasets.columns import Request
from showtell.datasets.items import photos_of, photos_of_all
from showtell.datasets.matching import apply_split_lists, find_photos, name_after_photos
from showtell.datasets.names import Finder, list_photos
from showtell.datasets.predicted import cut_off_captions_of, cut_off_warning, name_predicted_images
from showtell.datasets.published import NEVER_PUBLISHED, Sources, find_published, layouts
from showtell.datasets.records import Entry, Records
from showtell.datasets.separation import Image, copies_warning, cut_groups_warning, hashed_split
from showtell.datasets.split_names import drop_other_splits, named_splits
from showtell.errors import ShowtellError, refuse, some


@dataclass(slots=True)
class Item:
    name: str
    id: int | str
    split: str | None
    domain: str | None = None
    url: str | None = None
    captions: list[str] = field(default_factory=list)
    groups: Sequence[str] = ()  # such as its patient
    fold: int | None = None  # as a column states it


@dataclass
class Manifest:
    """Its splits are final only after `separate`, which needs the photos' content."""

    items: list[Item]  # sorted by name; only those in a split
    records: Records  # as read, under the items' names
    paths: dict[str, str]  # of the photos that were found, by their own names
    left_out: int  # images in no split, or with no caption
    whole: int  # items before any `limit`
    is_limited: bool
    unnamed: int  # photos that the caption files do not name
    dealt: Sequence[str]  # the splits that nothing states, with the train that they are taken from
    kept_together: str  # the heading of the items' groups
    cut_off: set[str]  # captions that the model which wrote them could not finish
    training_copies: list[str] = field(default_factory=list)  # in train, but not trained on
    cut_groups: list[str] = field(default_factory=list)  # by the given splits

    @property
    def packed(self) -> bool:
        """Whether photos lie inside the caption files."""
        return any(entry.packed for entry in self.records.images.values())

    @property
    def photos(self) -> list[str]:
        """The names of the items' photos, each once."""
        return photos_of_all(item.name for item in self.items)

    def _unpacked(self) -> dict[str, str]:
        """The file name of each photo that lies inside a caption file."""
        return {
            photo: file
            for name, entry in self.records.images.items()
            if entry.packed
            for photo, file in entry.surer_names(name).items()
        }

    def with_own_names(self, problems: dict[str, str]) -> list[str]:
        """Photos' problems, by name. The user never sees an unpacked photo's path."""
        packed = self._unpacked()
        return [
            text.replace(self.paths.get(name, name), name) if name in packed else text
            for name, text in problems.items()
        ]

    def check(self, splits: bool = False) -> None:
        refuse(
            "the data set has problems",
            self.records.problems or (self.empty_splits() if splits else []),
            "Mend these and run again; `showtell check` tests a caption file alone.",
        )

    def usable(self) -> list[Item]:
        """The items without the training copies."""
        copies = set(self.training_copies)
        return [item for item in self.items if item.name not in copies]

    def cut_off_captions(self) -> list[str]:
        """Those of the usable items, each as often as it occurs."""
        return [text for item in self.usable() for text in item.captions if text in self.cut_off]

    def sizes(self) -> dict[str, int]:
        counts = Counter(item.split for item in self.items)
        return {split: counts[split] for split in SPLITS}

    def empty_splits(self) -> list[str]:
        """A set with nothing but a test split is only decoded, which is no mistake."""
        sizes = self.sizes()
        if sizes["test"] and not (sizes["train"] or sizes["val"]):
            return []
        if sizes["train"] == len(self.training_copies) > 0:
            return ["every training image is a copy of a validation or test image; add others"]
        remedy = "add images, or list them under `splits:`"
        if self.kept_together:
            remedy += f"; `keep_together: null` lets the images of one '{self.kept_together}' part"
        if len(self.photos) < sum(len(photos_of(item.name)) for item in self.items):
            remedy += "; items that share a photo stay in one split"
        return [f"the {s} split is empty (sizes: {sizes}); {remedy}" for s in sizes if not sizes[s]]

    def separate(self, settings: Dataset, digests: Mapping[str, str | None]) -> None:
        """Keep copies and groups out of training if they are scored. `digests` are the photos'."""
        digests = {**digests, **self._unpacked()}  # a packed photo is named after its content
        images = [Image.of(item.name, digests, item.groups) for item in self.items]
        splits = {item.name: str(item.split) for item in self.items}
        if settings.fold:
            folds = {item.name: item.fold for item in self.items if item.fold}
            folds = folds or separation.deal_folds(images, settings.folds or 0)
            images = [image for image in images if image.name in folds]
            splits = separation.splits_of_fold(images, folds, settings.fold)
        elif self.dealt:
            movable = [image for image in images if splits[image.name] in self.dealt]
            splits |= separation.deal_splits(movable, self.dealt)
        self.cut_groups = separation.cut_groups(images, splits)
        self.training_copies = separation.training_copies(splits, digests)

        self.left_out += len(self.items) - len(splits)
        self.items = [item for item in self.items if item.name in splits]
        for item in self.items:
            item.split = splits[item.name]
        self.records.warnings += self._notes_on_separation()
        if unfinished := self.cut_off_captions():
            self.records.warnings.append(cut_off_warning(len(unfinished)))

    def _notes_on_separation(self) -> Iterator[str]:
        if self.cut_groups:
            yield cut_groups_warning(self.kept_together, self.cut_groups)
        elif self.kept_together:
            yield (
                f"images with the same '{self.kept_together}' stay in one split; "
                "`keep_together:` names another column, or null"
            )
        if self.training_copies:
            yield copies_warning(self.training_copies)

    def as_json(self) -> dict[str, Any]:
        """What the later stages read. A key that would be empty is left out."""
        keys = ("name", "id", "split", "domain", "captions")
        images = []
        for item in self.usable():
            image = {key: getattr(item, key) for key in keys}
            if item.groups:
                image["groups"] = item.groups
            images.append(image)
        notes = {
            "limited_from": self.whole if self.is_limited else None,
            "kept_together": self.kept_together,
            "training_copies": self.training_copies,
            "cut_groups": self.cut_groups,
            "cut_off": self.cut_off_captions(),
        }
        return {"images": images, "left_out": self.left_out} | {k: v for k, v in notes.items() if v}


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
    records, paths = _read(sources, settings)
    items = {
        image: Item(image, image if e.id is None else e.id, e.split, e.domain, e.url)
        for image, e in sorted(records.images.items())
    }
    for image, caption, _ in records.captions:
        if caption:
            items[image].captions.append(caption)
    records.warnings += records.dropped
    captioned = [name for name, item in items.items() if item.captions]
    named = set(photos_of_all(items))
    unnamed = [photo for photo in paths if photo not in named]
    bare = [name for name, item in items.items() if captioned and not item.captions] + unnamed
    if bare and not records.problems:
        records.warnings.append(
            f"images without a caption are left out ({len(bare)}): {some(bare)}"
        )

    dealt: Sequence[str] = ()
    if not any(item.split for item in items.values()):
        splits: dict[str, str] = {}
        if captioned and not settings.train_on:
            splits, dealt = _unstated_splits(records, captioned, paths)
        for item in items.values():
            item.split = splits.get(item.name, "test")
    kept = [
        item
        for item in items.values()
        if item.split and (item.captions or not captioned) and item.name not in NEVER_PUBLISHED
    ]
    _check_ids(kept, records.problems)
    if not (kept or records.problems):
        records.problems.append(f"found no images in {some(sources.captions or settings.images)}")

    names = [item.name for item in kept]
    kept_together, groups = together.read_groups(records, names, settings)
    folds = together.read_folds(records, names, settings)
    for item in kept:
        item.groups = groups.get(item.name, ())
        item.fold = folds.get(item.name)
    chosen = limited(kept, settings.limit) if settings.limit else kept
    return Manifest(
        items=chosen,
        records=records,
        paths={p: paths[p] for p in photos_of_all(item.name for item in chosen) if p in paths},
        left_out=len(items) - len(kept),
        whole=len(kept),
        is_limited=len(chosen) < len(kept),
        unnamed=len(unnamed),
        dealt=dealt,
        kept_together=kept_together,
        cut_off=cut_off_captions_of(records, sources.captions),
    )


def _read(sources: Sources, settings: Dataset) -> tuple[Records, dict[str, str]]:
    """The records under their photos' names, and the paths of all photos in `images:`."""
    request = Request(
        settings.columns,
        settings.encoding,
        splits=not sources.splits,  # lists replace whatever splits the caption files give
        extra=together.wanted_headings(settings),
    )
    records = read_captions(sources.captions, request)
    name_predicted_images(records, sources.captions)
    if settings.captions:  # the guesses about a built-in set are known to be right
        records.warnings[:0] = records.guesses
    # Without captions, nothing else would tell that a folder of photos cannot be read.
    tolerated = sources.captions or settings.skip_bad_images
    unreadable = records.warnings if tolerated else records.problems
    paths = list_photos(settings.images, unreadable.append)
    if not sources.captions:
        records.images = {photo: Entry() for photo in paths}
    elif settings.images:
        name_after_photos(records, paths)
    if sources.splits and records.images:
        apply_split_lists(records, sources.splits, settings.encoding)
    drop_other_splits(records)
    return records, paths


def _check_ids(items: list[Item], problems: list[str]) -> None:
    owners: dict[str, str] = {}
    for item in items:
        owner = owners.setdefault(str(item.id), item.name)
        if owner != item.name:
            problems.append(f"{item.name} and {owner} have the same id, {item.id}")


def _unstated_splits(
    records: Records, names: list[str], photos: dict[str, str]
) -> tuple[dict[str, str], Sequence[str]]:
    """As the names of files or folders have them, if they name several; else by hash.

    It also returns the splits that were dealt by hash.
    """
    named = named_splits(records, names, photos)
    stated = set(named.values())
    lacking = sorted({"val", "test"} - stated) if "train" in stated else []
    for split in lacking:
        records.warnings.append(f"no name says {split}, so a tenth of train becomes {split}")
    splits = {name: hashed_split(name) for name in names}
    for name, split in named.items():
        if split != "train" or splits[name] not in lacking:
            splits[name] = split
    if not named:
        return splits, SPLITS
    return splits, ["train", *lacking] if lacking else []


def limited(items: list[Item], limit: int) -> list[Item]:
    """One image of each split, and then each in proportion. A higher limit only adds images."""
    sizes = Counter(item.split for item in items)
    seen = Counter[str | None]()
    places = {}  # how far into its split each image comes, from 0 to 1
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
    choices: dict[str, list[str]] = {}
    for item in manifest.items if paths else ():
        choices |= find_photos(finder, item.name, manifest.records.images[item.name])
    for photo, found in choices.items():
        found = found or finder.find(Path(photo).name)
        if any(not filecmp.cmp(paths[found[0]], paths[other]) for other in found[1:]):
            manifest.records.problems.append(
                f"'{photo}' could be {some(found, 4)}, which differ; under `images:`, name "
                "only the folders to use"
            )
        elif found:
            manifest.paths[photo] = paths[found[0]]
