"""Image names: how they are spelled, listed, and matched between files."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from showtell.errors import ShowtellError

# HEIC is listed so that such photos are named as unreadable, and not passed over.
SUFFIXES = "jpe?g|jfif|png|webp|gif|bmp|tiff?|avif|ppm|pgm|jp2|heic|heif"
_PHOTO = re.compile(rf"\.(?:{SUFFIXES})$", re.IGNORECASE)
_COCO = re.compile(r"(?:coco_[a-z]+\d+_)?\d{12}\.jpg")  # as named in 2014 or in 2017
_NUMBER = re.compile(r"(?:coco_[a-z]+\d+_)?0*(\d+)")


def clean_name(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).replace("\\", "/").removeprefix("./")


def is_photo(name: str) -> bool:
    return bool(_PHOTO.search(name))


def walk(folder: str) -> Iterator[tuple[str, str]]:
    """(name, path) of every file below a folder, but for hidden ones and archivers' clutter."""
    top = os.path.expanduser(folder)
    if not os.path.isdir(top):
        raise ShowtellError(f"{folder}: no such folder. Relative paths start at {os.getcwd()}.")
    for here, folders, files in os.walk(top, followlinks=True):
        real = os.path.realpath(here) + os.sep
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "__MACOSX", "@eaDir"))
            and not real.startswith(os.path.realpath(os.path.join(here, name)) + os.sep)  # a loop
        )
        prefix = os.path.relpath(here, top) + "/"
        for file in sorted(files):
            if not file.startswith("."):
                yield clean_name(prefix + file), os.path.join(here, file)


def list_photos(folders: Sequence[str]) -> dict[str, str]:
    """Paths by name. A name that is in two of the folders gains its folder's in front."""
    places = defaultdict(list)
    for folder in dict.fromkeys(folders):
        for name, path in walk(folder):
            if is_photo(name):
                places[name].append(path)
    return {
        name if len(paths) == 1 else clean_name(os.path.normpath(path)): path
        for name, paths in places.items()
        for path in paths
    }


class Finder:
    """Matches one file's way of naming an image to another's: a path, a file name or a bare id."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = dict.fromkeys(names)

    @cached_property
    def _by_key(self) -> dict[str, list[tuple[str, list[str], str]]]:
        index = defaultdict(list)
        for name in self.names:
            folders, key, suffix = _parts(name)
            index[key].append((name, folders, suffix))
        return index

    def find(self, wanted: str) -> list[str]:
        """Every name that could be meant; more than one is for the caller to refuse."""
        if wanted in self.names:
            return [wanted]
        folders, key, suffix = _parts(wanted)
        fits: dict[int, list[str]] = defaultdict(list)
        for name, its_folders, its_suffix in self._by_key.get(key, ()):
            shared = min(len(folders), len(its_folders))
            same_place = not shared or folders[-shared:] == its_folders[-shared:]
            # Two file names must be the same; a bare id may stand for either.
            same_file = not (suffix and its_suffix) or suffix == its_suffix
            if same_place and same_file:
                fits[shared].append(name)
            elif suffix != its_suffix and _COCO.fullmatch(suffix) and _COCO.fullmatch(its_suffix):
                fits[-1].append(name)  # one photo, which 2017 renamed and may have moved
        return fits[max(fits)] if fits else []


def _parts(name: str) -> tuple[list[str], str, str]:
    """Its folders, the key that a bare id would have, and its file name if it is one."""
    *folders, file = name.casefold().split("/")
    stem = _PHOTO.sub("", file)
    number = _NUMBER.fullmatch(stem)
    return folders, number[1] if number else stem, file if stem != file else ""
