"""The splits that a data set states, in a column or in the names of its files and folders."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from showtell.config.data import SPLITS
from showtell.datasets.columns import SPLIT_OPTION
from showtell.datasets.headings import SPLIT_NAMES
from showtell.datasets.items import has_photos, photos_of
from showtell.datasets.records import Records
from showtell.errors import some

_HELD_OUT = "held out"  # which may mean val or test
_SPLIT_WORDS = {
    **SPLIT_NAMES,
    "trainval": "train",
    **dict.fromkeys(("eval", "evaluation", "holdout", "heldout"), _HELD_OUT),
}
# Words that say nothing of a folder's subject: `test_images` is a split, `test_tubes` may not be.
_FILLER = "(?:image|img|photo|picture|caption|annotation|label|data|dataset|set|split|of)s?"
_SPLIT_WORD = re.compile(f"({'|'.join(_SPLIT_WORDS)})(?:{_FILLER})?")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_REMEDY = (
    "State the splits in a `split` column, or in lists under `splits:`; or put the files of each "
    "in a folder named train, val or test. If these are no splits, rename them"
)


class _Mark(NamedTuple):
    """A split's word in the name of a file or folder."""

    split: str
    subject: tuple[str, ...]  # the other words, as `birds` in birds_test.csv


def drop_other_splits(records: Records) -> None:
    """Images whose column says neither train, val nor test go into no split."""
    counts = Counter(entry.split for entry in records.images.values())
    others = [split for split in counts if split and split not in SPLITS]
    if not others:
        return
    shown = some(f"'{split}' ({counts[split]})" for split in others)
    if not any(split in counts for split in SPLITS):
        records.problems.append(
            f"no image's split is train, val or test; they are {shown}. Rename them, name another "
            f"column with {SPLIT_OPTION}, or list the images under `splits:`"
        )
        return
    records.warnings.append(f"images of splits other than train, val or test are left out: {shown}")
    for entry in records.images.values():
        if entry.split in others:
            entry.split = None


def named_splits(records: Records, names: list[str], photos: Mapping[str, str]) -> dict[str, str]:
    """Splits by the names of the caption files, else of the photos' folders, else of the photos.

    It is empty unless the names tell at least two splits apart. Names that only hint at splits
    are added to the problems. Images whose photo is missing may be lacking.
    """
    files = {name: records.images[name].files for name in names}
    found = [name for name in names if has_photos(photos, name)] or names
    folders = {
        name: tuple(os.path.dirname(photos.get(photo, photo)) for photo in photos_of(name))
        for name in found
    }
    hints = []
    for what, places in ("the caption files", files), ("the photos' folders", folders):
        marks = _marks_by_path({path for paths in places.values() for path in paths})
        splits = _clear_splits(marks)
        if len(splits) == len(marks) and len(set(splits.values())) > 1:
            records.warnings.append(f"the splits follow the names of {what}")
            return _splits_of_images(places, splits, records.problems)
        if hinting := _hinting(marks, splits, any_word=places is files):
            hints.append(
                f"{some(hinting, 4)}: such a name hints at a split, but the names of {what} do "
                f"not put every image in train, val or test. {_REMEDY}"
            )
    if by_photo := _splits_in_photo_names(names):
        records.warnings.append("the splits follow the names of the photos")
        return by_photo
    records.problems += hints[:1]
    return {}


def _mark(name: str) -> _Mark | None:
    """The split that a name mentions. Only whole words count, so `contest` mentions none."""
    splits = set()
    subject = []
    for word in map(str.lower, _WORD.findall(name)):
        if found := _SPLIT_WORD.fullmatch(word):
            splits.add(_SPLIT_WORDS[found[1]])
        elif not re.fullmatch(_FILLER, word):
            subject.append(word)
    if not splits:
        return None
    if splits == {"train", "val"}:
        return _Mark("train", tuple(subject))
    return _Mark(splits.pop() if len(splits) == 1 else _HELD_OUT, tuple(subject))


def _marks_by_path(paths: Iterable[str]) -> dict[str, list[_Mark]]:
    """Folders above all of the paths, or above the working folder, are not the data set's."""
    whole = {path: Path(os.path.abspath(path)) for path in sorted(paths)}
    if len(whole) < 2:
        return {path: [] for path in whole}
    common = Path(os.path.commonpath([*whole.values()]))
    outside = {common, *common.parents, Path.cwd(), *Path.cwd().parents}
    marks = {}
    for path, absolute in whole.items():
        parts = [part.name for part in (absolute, *absolute.parents) if part not in outside]
        stems = [re.sub(r"\.(?:csv|tsv|txt|jsonl?|xlsx|parquet)(?:\.gz)?$", "", p) for p in parts]
        marks[path] = [mark for mark in map(_mark, stems) if mark]  # innermost first
    return marks


def _clear_splits(marks: dict[str, list[_Mark]]) -> dict[str, str]:
    """A name is clear if it has no subject, or if another split has the same subject."""
    splits_of_subject = defaultdict(set)
    for found in marks.values():
        for mark in found:
            splits_of_subject[mark.subject].add(mark.split)
    splits = {}
    for path, found in marks.items():
        clear = [m.split for m in found if not m.subject or len(splits_of_subject[m.subject]) > 1]
        # In test/train/ the inner name is a class, and in train/val/ a part that is set aside.
        split = next((split for split in clear if split != "train"), "train")
        if clear and split in SPLITS:
            splits[path] = split
    return splits


def _hinting(marks: dict[str, list[_Mark]], clear: dict[str, str], any_word: bool) -> list[str]:
    """Paths that may hold images which are meant to be kept from training.

    Among many classes, a folder `test_tubes` is no hint. `any_word` makes it one.
    """
    splits = {path: {mark.split for mark in found} for path, found in marks.items()}
    if len({frozenset(found) for found in splits.values()}) < 2:
        return []
    any_word = any_word or all(splits.values())
    return [
        path
        for path, found in marks.items()
        if clear.get(path, "train") != "train"
        or any(mark.split != "train" and (any_word or not mark.subject) for mark in found)
    ]


def _splits_of_images(
    places: Mapping[str, tuple[str, ...]], splits: dict[str, str], problems: list[str]
) -> dict[str, str]:
    for name, (first, *others) in places.items():
        for other in others:
            if splits[other] != splits[first]:
                problems.append(
                    f"{name} is in both {splits[first]} ({first}) and {splits[other]} ({other}). "
                    "Take it out of one; if these are two photos, give each name its folder"
                )
    return {name: splits[paths[0]] for name, paths in places.items()}


def _splits_in_photo_names(names: list[str]) -> dict[str, str]:
    """As in birds_test_001.jpg, if all are named so.

    One must be a test split: COCO's names say train or val wherever its photos are used.
    """
    marks = {}
    for name in names:
        if not (mark := _mark(Path(photos_of(name)[0]).stem)):
            return {}
        marks[name] = [mark]
    splits = _clear_splits(marks)
    return splits if len(splits) == len(names) and {"train", "test"} <= {*splits.values()} else {}
