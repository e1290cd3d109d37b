"""Digests of files' content."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from showtell.cache.paths import MEMO, RECORD
from showtell.io.digests import remembered_digests
from showtell.io.files import PACKAGE, digest, file_digest


def file_digests(paths: Iterable[str | Path], memo: object) -> list[str | None]:
    """None for a file that cannot be read. They are remembered under the name `memo`."""
    digests = remembered_digests(paths, MEMO / f"{digest(memo)}.json")
    return [whole[:32] if whole else None for whole in digests]


def photo_digests(dataset: str, paths: Mapping[str, str]) -> dict[str, str | None]:
    """By the images' names. A data set's folds share its memo."""
    if not paths:  # asking for none would make the memo forget all
        return {}
    memo = ["photos", re.sub(r"-fold\d+$", "", dataset)]
    return dict(zip(paths, file_digests(paths.values(), memo), strict=True))


def output_digest(path: Path) -> str | None:
    """Of a job's file or model folder; None if it is not there."""
    if not path.exists():
        return None
    if path.suffix == ".h5":  # a store can be huge, so it holds a digest of itself
        import h5py

        with suppress(OSError), h5py.File(path, "r", locking=False) as store:
            return store.attrs.get("content")
    inside = [file for file in path.rglob("*") if file.suffix in (".json", ".safetensors")]
    files = sorted(file for file in inside if file.name != RECORD) or [path]
    return digest(file_digests(files, str(path)))


@cache
def code_digest() -> str:
    """Of showtell's own source."""
    return digest([file_digest(path) for path in sorted(PACKAGE.rglob("*.py"))])
