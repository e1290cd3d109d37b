"""Image names: how they are spelled, listed, and matched between files."""

import logging
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property

from showtell.datasets.items import photos_of, photos_of_all
from showtell.errors import ShowtellError, some

EXTRAS = {"heic": "pillow_heif", "dicom": "pydicom"}  # and the module that each one brings
_HEIC = (".heic", ".heif", ".hif")
_DICOM = (".dcm", ".dicom")
_READ = "jpe?g|jfif|mpo|png|webp|gif|bmp|tiff?|avif|ppm|pgm|jp2|j2k|heic|heif|hif|dcm|dicom"
# Cameras' raw files, drawings and volumes. They are known so as to be named, and not passed over.
_UNREAD = "cr2|cr3|nef|arw|dng|orf|raf|rw2|jxl|psd|svg|eps|tga|exr|fits|svs|ndpi|nii|nii\\.gz|mha"
UNREAD = "this format is not read; save it as JPEG, PNG or TIFF"
SUFFIXES = f"{_READ}|{_UNREAD}"
_PHOTO = re.compile(rf"\.(?:{SUFFIXES})$", re.IGNORECASE)
_UNREAD_PHOTO = re.compile(rf"\.(?:{_UNREAD})$", re.IGNORECASE)
_SUFFIX = re.compile(r"\.\d*[a-z]\w*$", re.IGNORECASE)  # not the end of a UID such as 1.2.840
_COCO = re.compile(r"(?:coco_[a-z]+\d+_)?\d{12}\.jpg")  # as named in 2014 or in 2017
_NUMBER = re.compile(r"(?:coco_[a-z]+\d+_)?0*(\d+)")

Folders = tuple[str, ...]

log = logging.getLogger(__name__)


def clean_name(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).replace("\\", "/").removeprefix("./")


def is_photo(name: str) -> bool:
    """By its name alone, whether or not its format is read."""
    return bool(_PHOTO.search(name))


def is_unread(name: str) -> bool:
    return bool(_UNREAD_PHOTO.search(name))


def unread_warning(paths: Sequence[str]) -> str:
    return (
        f"files in a format that is not read are passed over ({len(paths)}): {some(paths, 3)}; "
        "save them as JPEG, PNG or TIFF"
    )


def is_readable_photo(path: str) -> bool:
    """Scanners give their DICOM files no suffix, so such a file's first bytes tell."""
    if _SUFFIX.search(path):
        return is_photo(path) and not is_unread(path)
    if os.path.basename(path) == "DICOMDIR" or not os.path.isfile(path):  # a disc's index
        return False
    with suppress(OSError), open(path, "rb") as file:
        return file.read(132)[128:] == b"DICM"
    return False


def extra_for(path: str) -> str | None:
    """The extra that a listed photo needs, going by its name."""
    if path.lower().endswith(_HEIC):
        return "heic"
    return "dicom" if path.lower().endswith(_DICOM) or not is_photo(path) else None


@cache
def _warn_once(problem: str) -> None:
    log.warning("warning: %s", problem)


def walk(
    folder: str, unreadable: Callable[[str], object] = _warn_once
) -> Iterator[tuple[str, str]]:
    """(name, path) of every file below a folder, but for hidden ones and archivers' clutter."""
    top = os.path.expanduser(folder)
    if not os.path.isdir(top):
        raise ShowtellError(f"{folder}: no such folder. Relative paths start at {os.getcwd()}.")

    def note(error: OSError) -> None:
        unreadable(f"{error.filename}: this folder cannot be read ({error.strerror})")

    above: dict[str, tuple[str, ...]] = {top: ()}  # the real folders on the way to each
    for here, folders, files in os.walk(top, onerror=note, followlinks=True):
        way = (*above.pop(here), os.path.join(os.path.realpath(here), ""))
        kept = []
        for name in sorted(folders):
            real = os.path.join(os.path.realpath(path := os.path.join(here, name)), "")
            loops = any(passed.startswith(real) for passed in way)
            if not (loops or name.startswith((".", "__MACOSX", "@eaDir", "lost+found"))):
                kept.append(name)
                above[path] = way
        folders[:] = kept  # os.walk enters only these
        prefix = os.path.relpath(here, top) + "/"
        for file in sorted(files):
            if not file.startswith("."):
                yield clean_name(prefix + file), os.path.join(here, file)


def list_photos(
    folders: Sequence[str], unreadable: Callable[[str], object] = _warn_once
) -> dict[str, str]:
    """Paths by name. A name that is in two of the folders gains its folder's in front."""
    places = defaultdict(list)
    for folder in dict.fromkeys(folders):
        for name, path in walk(folder, unreadable):
            if is_readable_photo(path):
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
        self._ending_in = cache(self._ending_in_anew)

    @cached_property
    def _index(self) -> dict[tuple[str, Folders], list[tuple[str, int, str]]]:
        """Each name with its depth and file name, under its key and each ending of its folders.

        So a/b/1.jpg is under ("1", ("a", "b")), ("1", ("b",)) and ("1", ()).
        """
        index = defaultdict(list)
        for name in photos_of_all(self.names):
            folders, key, file = _parts(name)
            for start in range(len(folders) + 1):
                index[key, folders[start:]].append((name, len(folders), file))
        return index

    @cached_property
    def _items_with(self) -> dict[str, list[str]]:
        """The items of several photos that each photo is in."""
        items = defaultdict(list)
        for name in self.names:
            if len(photos := photos_of(name)) > 1:
                for photo in dict.fromkeys(photos):
                    items[photo].append(name)
        return dict(items)

    def _ending_in_anew(self, key: str, folders: Folders, file: str, whole: bool) -> list[str]:
        # Two file names must be the same; a bare id may stand for either.
        found = [
            name
            for name, depth, its_file in self._index.get((key, folders), ())
            if (file == its_file or not (file and its_file))
            and (depth == len(folders) or not whole)
        ]
        # A scan often lies beside the picture that was made from it for training.
        scans = {name for name in found if name.lower().endswith(_DICOM)}
        converted = {os.path.splitext(name)[0] for name in found if name not in scans}
        return [n for n in found if n not in scans or os.path.splitext(n)[0] not in converted]

    def find(self, wanted: str) -> list[str]:
        """Every name that could be meant; more than one is for the caller to refuse.

        An item of several photos is found by all of them in their order, or by any one.
        """
        if wanted in self.names:
            return [wanted]
        found = [self._photos(photo) for photo in photos_of(wanted)]
        items = [item for photo in found[0] for item in self._items_with.get(photo, ())]
        if len(found) == 1:
            return [photo for photo in found[0] if photo in self.names] or [*dict.fromkeys(items)]
        return [item for item in dict.fromkeys(items) if _fits(photos_of(item), found)]

    def _photos(self, wanted: str) -> list[str]:
        if wanted in self._items_with:
            return [wanted]
        folders, key, file = _parts(wanted)
        # One path must end in the other. The more folders they share, the better.
        for start in range(len(folders) + 1):
            if found := self._ending_in(key, folders[start:], file, start > 0):
                return found
        # One photo, which COCO renamed in 2017 and may have moved.
        same = self._index.get((key, ()), []) if _COCO.fullmatch(file) else []
        return [name for name, _, other in same if other != file and _COCO.fullmatch(other)]


def _fits(photos: list[str], choices: list[list[str]]) -> bool:
    if len(photos) != len(choices):
        return False
    return all(photo in choice for photo, choice in zip(photos, choices, strict=True))


def same_file(name: str, other: str) -> bool:
    """Whether two names could be one photo's, in whichever folders and formats.

    An item has the names of all its photos.
    """
    keys, others = ({_parts(photo)[1] for photo in photos_of(item)} for item in (name, other))
    return keys <= others or others <= keys


def _parts(name: str) -> tuple[Folders, str, str]:
    """Its folders, the key that a bare id would have, and its file name if it is one."""
    *folders, file = (name.partition("?")[0] if "://" in name else name).casefold().split("/")
    stem = _PHOTO.sub("", file)
    number = _NUMBER.fullmatch(stem)
    return tuple(folders), number[1] if number else stem, file if stem != file else ""
