"""Which images may be trained on beside which are scored. No other module decides that.

Copies, which have the same digest, and the images of one group, such as a patient, go into one
split or fold. Splits that are given are never changed: only a training copy gives way. Items of
several photos count as copies if they share one.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from showtell.config.data import SPLITS
from showtell.datasets.items import most_photos, photos_of
from showtell.errors import some

Digests = Mapping[str, str | None]  # by the photos' names
T = TypeVar("T", str, int)


class Image(NamedTuple):
    name: str
    digests: tuple[str, ...] = ()  # of its photos or their features
    groups: Sequence[str] = ()

    @classmethod
    def of(cls, name: str, digests: Digests, groups: Sequence[str] = ()) -> "Image":
        """A photo whose digest is not known is a copy only of itself."""
        found = (digests.get(photo) or f"name {photo}" for photo in photos_of(name))
        return cls(name, tuple(found), groups)


def hashed_split(key: str) -> str:
    """80/10/10 by a name alone, so that adding images moves none."""
    return {8: "val", 9: "test"}.get(_hash(key) % 10, "train")


def deal_splits(images: Sequence[Image], splits: Collection[str] = SPLITS) -> dict[str, str]:
    """Each image's split. The tenth of a split that is not among `splits` stays in train."""
    units = _units(images)
    dealt = _by_hash(units, splits)
    if len(units) < len(images):  # a few large groups may well miss a split
        _fill_empty(dealt)
    return {name: split for split, keys in dealt.items() for key in keys for name in units[key]}


def deal_folds(images: Sequence[Image], count: int) -> dict[str, int]:
    """Each image's fold, from 1. The largest groups go first, each into the smallest fold."""
    units = _units(images)
    sizes = dict.fromkeys(range(1, count + 1), 0)
    folds: dict[str, int] = {}
    for key in sorted(units, key=lambda key: (-len(units[key]), _hash(key))):
        fold = min(sizes, key=sizes.__getitem__)
        sizes[fold] += len(units[key])
        folds |= dict.fromkeys(units[key], fold)
    return folds


def splits_of_fold(images: Sequence[Image], folds: Mapping[str, int], fold: int) -> dict[str, str]:
    """That fold is the test split. A tenth of the others validates."""
    splits = {image.name: "test" for image in images if folds[image.name] == fold}
    units = _units([image for image in images if image.name not in splits])
    dealt = _by_hash(units, ("train", "val"))
    _fill_empty(dealt)
    for split, keys in dealt.items():
        splits |= {name: split for key in keys for name in units[key]}
    return splits


def training_copies(splits: Mapping[str, str], digests: Digests) -> list[str]:
    """The training images that are copies of a validation or test image."""
    photos = {name: Image.of(name, digests).digests for name in splits}
    held_out = {digest for name in splits if splits[name] != "train" for digest in photos[name]}
    training = [name for name in splits if splits[name] == "train"]
    return [name for name in training if not held_out.isdisjoint(photos[name])]


def cut_groups(images: Iterable[Image], splits: Mapping[str, str]) -> list[str]:
    """The groups that have images in more than one split."""
    found = defaultdict(set)
    for image in images:
        for group in image.groups:
            found[group].add(splits[image.name])
    return sorted(group for group in found if len(found[group]) > 1)


def seen_in_training(
    images: Sequence[Image], splits: Mapping[str, str], learnt: Container[str]
) -> set[str]:
    """The images that a model must not be scored on, if it has `learnt` from these digests.

    Those are the photos themselves, and the others of their groups. A group that given splits cut
    through is no reason, or a published test split would shrink for every model.
    """
    seen = [image for image in images if any(digest in learnt for digest in image.digests)]
    groups = {group for image in seen for group in image.groups}
    groups -= set(cut_groups(images, splits))
    related = [image for image in images if groups.intersection(image.groups)]
    return {image.name for image in seen + related}


def copies(digests: Digests) -> list[list[str]]:
    """The names of each photo that has several."""
    names = defaultdict(list)
    for name, digest in digests.items():
        if digest:
            names[digest].append(name)
    return [same for same in names.values() if len(same) > 1]


def first_of_each(pairs: Iterable[tuple[T, T]]) -> dict[T, T]:
    """For each member of these pairs, the least one that a chain of pairs leads to."""
    linked = defaultdict(list)
    for one, other in pairs:
        linked[one].append(other)
        linked[other].append(one)
    first: dict[T, T] = {}
    for start in sorted(linked):
        reached = [start]
        for member in reached:  # which grows
            if member not in first:
                first[member] = start
                reached += linked[member]
    return first


def copies_warning(names: Sequence[str]) -> str:
    which = "images that are copies of validation or test images"
    if most_photos(names) > 1:
        which = "items that share a photo with a validation or test item"
    return f"Training {which} are left out of training ({len(names)}): {some(names, 3)}."


def cut_groups_warning(heading: str, groups: Sequence[str]) -> str:
    return (
        f"The given splits cut through {len(groups)} of the groups in '{heading}', so the scores "
        f"may be too high: {some(groups, 3)}. Without given splits, each group stays in one."
    )


def _hash(key: str) -> int:
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:8])


def _units(images: Sequence[Image]) -> dict[str, list[str]]:
    """The names that must stay together, by the key that they are dealt by."""
    linked = defaultdict(list)  # the images that have each digest or group
    for image in images:
        for link in _links(image):
            linked[link].append(image)
    units: dict[str, list[str]] = defaultdict(list)
    placed = set()
    for first in images:
        if first.name in placed:
            continue
        placed.add(first.name)
        unit = [first]
        for image in unit:  # which grows, since a copy may join two groups
            for link in _links(image):
                unit += [other for other in linked.get(link, ()) if other.name not in placed]
                placed.update(other.name for other in linked.pop(link, ()))
        units[_key(unit)] += [image.name for image in unit]
    return units


def _links(image: Image) -> list[tuple[str, str]]:
    links = [("group", group) for group in image.groups]
    return links + [("digest", digest) for digest in image.digests]


def _key(unit: list[Image]) -> str:
    """A group is dealt by its value, which a new image does not change.

    Copies are dealt by their shortest name, which is mostly the original's.
    """
    groups = [group for image in unit for group in image.groups]
    return min(groups or [image.name for image in unit], key=lambda name: (len(name), name))


def _by_hash(keys: Iterable[str], splits: Collection[str]) -> dict[str, list[str]]:
    dealt: dict[str, list[str]] = {split: [] for split in splits}
    for key in keys:
        dealt.get(hashed_split(key), dealt["train"]).append(key)
    return dealt


def _fill_empty(dealt: dict[str, list[str]]) -> None:
    """Give each empty split one unit of the largest."""
    for keys in dealt.values():
        largest = max(dealt.values(), key=len)
        if not keys and len(largest) > 1:
            keys.append(min(largest, key=_hash))
            largest.remove(keys[0])
