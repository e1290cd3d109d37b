"""Digests of files' content."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from showtell.cache.paths import MEMO, RECORD
from showtell.io.files import PACKAGE, digest, file_digest, read_json, write_json
from showtell.io.progress import Progress


def file_digests(paths: Iterable[str | Path], memo: object) -> list[str | None]:
    """None for a file that cannot be read. One whose size and times are the same is not read."""
    file, wanted = MEMO / f"{digest(memo)}.json", [*map(str, paths)]
    before = read_json(file) if file.exists() else {}
    now: dict[str, list[Any]] = {}
    for path in Progress("reading", len(wanted), "files", grows=False).over(wanted):
        with suppress(OSError):
            status = os.stat(path)  # of a link's target. No copy or restore can keep the ctime.
            stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
            known = before.get(name := ascii(path), [])
            now[name] = known if known[:-1] == stamp else [*stamp, file_digest(Path(path))[:32]]
    if now != before:
        with suppress(OSError):  # a folder that is read-only can still be planned in
            write_json(file, now)
    return [now.get(ascii(path), [None])[-1] for path in wanted]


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
