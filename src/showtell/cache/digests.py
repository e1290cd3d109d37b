"""Digests of files' content."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from showtell.cache.paths import MEMO, RECORD
from showtell.io.digests import remembered_digests
from showtell.io.files import PACKAGE, digest, file_digest


def file_digests(paths: Iterable[str | Path], memo: object) -> list[str | None]:
    """Remembered in the working folder. None for a file that cannot be read."""
    return [one and one[:32] for one in remembered_digests(paths, MEMO / f"{digest(memo)}.json")]


def output_digest(path: Path) -> str | None:
    """Of a job's file or model folder. A store can be huge, and so holds a digest of itself."""
    if path.suffix == ".h5":
        import h5py

        with suppress(OSError), h5py.File(path, "r", locking=False) as store:
            return store.attrs.get("content")
    inside = [f for f in path.rglob("*") if f.suffix in (".json", ".safetensors")]
    files = sorted(file for file in inside if file.name != RECORD) or [path]
    return digest(file_digests(files, str(path))) if path.exists() else None


@cache
def code_digest() -> str:
    return digest([file_digest(path) for path in sorted(PACKAGE.rglob("*.py"))])
