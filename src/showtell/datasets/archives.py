"""Telling an archive from a caption file."""

import gzip
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

# 7-Zip, RAR, xz, Zstandard and bzip2.
_STARTS = (b"7z\xbc\xaf", b"Rar!\x1a", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh91AY")
_IN_A_WORKBOOK = {"[Content_Types].xml", "mimetype"}  # Excel's and LibreOffice's are zip files


def is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(512)
    # A damaged file is left to its reader, which says what is wrong with it.
    with suppress(OSError, EOFError, zlib.error, zipfile.BadZipFile):
        if start.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(path) as zipped:
                return _IN_A_WORKBOOK.isdisjoint(zipped.namelist())
        if start.startswith(b"\x1f\x8b"):
            with gzip.open(path) as unzipped:
                start = unzipped.read(512)
    is_tar = start[257:263] in (b"ustar\0", b"ustar ") and b"\0" in start
    return is_tar or start.startswith(_STARTS)
