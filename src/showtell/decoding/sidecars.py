"""A caption in a file beside its photo: plain text for trainers, or XMP for photo libraries."""

import os
import shutil
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from showtell.datasets.names import is_photo, is_unread
from showtell.datasets.sidecars import files_beside
from showtell.errors import ShowtellError, some
from showtell.io.files import atomic, check_size
from showtell.io.text import read_text
from showtell.io.xmp import Xmp

MAX_TEXT_BYTES = 1 << 20


class Sidecars:
    """Each method raises a ShowtellError that concerns its photo alone."""

    def __init__(self, kind: str, overwrite: bool) -> None:
        self._suffix = f".{kind}"
        self._is_xmp = kind == "xmp"
        self._overwrite = overwrite
        self._folders: dict[Path, _Folder] = {}

    def has(self, photo: str) -> bool:
        """Whether its sidecar holds text that is to stay."""
        path = self._path(photo)
        if not path.exists():
            return False
        try:
            if self._is_xmp:
                return Xmp(path).has_texts() and not self._overwrite
            return not self._overwrite and _has_text(path)
        except OSError as error:
            raise ShowtellError(f"{path}: cannot be read ({error.strerror}).") from None

    def add(self, photo: str, text: str) -> None:
        """The sidecar is read again, since a photo library may have saved it meanwhile."""
        if self.has(photo):
            return
        path = self._path(photo)
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise ShowtellError(f"{path}: not a file that may be written. It is left as it is.")
        if not os.access(path.parent, os.W_OK):
            raise ShowtellError(f"{path.parent}: this folder may not be written. Use --out FILE.")
        if self._is_xmp:
            content = Xmp(path).with_text(text, self._overwrite)
        else:
            content = f"{text}\n".encode()
        with atomic(path) as draft:
            draft.write_bytes(content)
            with suppress(OSError):
                shutil.copymode(path, draft)

    def _path(self, photo: str) -> Path:
        check_size(given := Path(photo))
        folder = self._folders.get(given.parent)
        if not folder or given.name not in folder.names:  # it came after the folder was listed
            folder = self._folders[given.parent] = _Folder(given.parent)
        name = self._name(given.name, folder)
        # Photos that this run was not given count too: a reader would pair them with this file.
        sharing = [
            str(given.with_name(other))
            for other in folder.photos[_stem(given.name).casefold()]
            if self._name(other, folder).casefold() == name.casefold()
            and not _is_same(given, given.with_name(other))
        ]
        if sharing:
            raise ShowtellError(
                f"{photo}: would share {given.with_name(name)} with {some(sharing)}. Rename one."
            )
        return given.with_name(name)

    def _name(self, photo: str, folder: "_Folder") -> str:
        """x.xmp for x.jpg, unless there is one by another spelling, such as x.jpg.xmp."""
        found = files_beside(photo, folder.names, (self._suffix,))
        if folder.photos.get(photo.casefold()):  # x.jpg.xmp is then that of x.jpg.webp
            found = [name for name in found if not name.startswith(f"{photo}.")]
        return max(found, key=len) if found else _stem(photo) + self._suffix


class _Folder:
    def __init__(self, path: Path) -> None:
        try:
            self.names = set(os.listdir(path))
        except OSError as error:
            raise ShowtellError(f"{path}: this folder cannot be read ({error.strerror}).") from None
        # Many file systems ignore case, and a folder may be copied to one.
        self.photos = defaultdict[str, list[str]](list)
        for name in sorted(self.names):
            if is_photo(name) and not is_unread(name):  # a raw file is the same shot as its JPEG
                self.photos[_stem(name).casefold()].append(name)


def _stem(name: str) -> str:
    """Another ending, such as the last number of a scan's id, is part of the name."""
    return name.rpartition(".")[0] if is_photo(name) else name


def _is_same(photo: Path, other: Path) -> bool:
    """As when a name was typed in another case, or the other is gone by now."""
    return not other.exists() or photo.samefile(other)


def _has_text(path: Path) -> bool:
    try:
        return bool(read_text(path, warn=lambda _: None, limit=MAX_TEXT_BYTES).strip())
    except ShowtellError:  # whatever it holds, it is not empty
        return True
