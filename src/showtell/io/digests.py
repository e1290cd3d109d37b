"""Digests of files that are read again only when they may have changed."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from showtell.io.files import file_digest, write_json
from showtell.io.progress import Progress


def remembered_digests(paths: Iterable[str | Path], memo: Path) -> list[str | None]:
    """Each file's digest, or None if it is unreadable. `memo` spares reading unchanged ones."""
    wanted = [*map(str, paths)]
    before = {}
    with suppress(OSError, ValueError):  # it is missing or damaged, and is made again
        before = TypeAdapter(dict[str, tuple[int, int, int, str]]).validate_json(memo.read_bytes())
    now: dict[str, tuple[Any, ...]] = {}
    for path in Progress("reading", len(wanted), "files", grows=False).over(wanted):
        with suppress(OSError):
            status = os.stat(path)  # of a link's target. No copy or restore can keep the ctime.
            stamp = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            known = before.get(name := ascii(path), ())
            now[name] = known if known[:-1] == stamp else (*stamp, file_digest(Path(path)))
    if now != before:
        with suppress(OSError):  # a folder that is read-only can still be planned in
            write_json(memo, now)
    return [now.get(ascii(path), [None])[-1] for path in wanted]
