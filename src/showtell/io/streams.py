"""Long sequences, taken in batches and worked on ahead of their reader."""

import codecs
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from showtell.errors import ShowtellError

CHUNK = 1 << 16  # bytes, which is more than any path has

T = TypeVar("T")
R = TypeVar("R")


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def prefetched(
    work: Callable[[T], R], items: Iterable[T], *, threads: int = 1, ahead: int = 4
) -> Iterator[R]:
    """`map` in background threads, in order, never more than `ahead` results early."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > max(ahead, threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def paths_as_they_come() -> Iterator[list[str]]:
    """The paths on standard input, as many at a time as have come, without waiting for more.

    A path ends in a line end or, as from `find -print0`, a NUL.
    """
    if not sys.stdin:
        raise ShowtellError("standard input is closed. Name the photos in place of `-`.")
    unfinished = b""
    while True:
        chunk = sys.stdin.buffer.read1(CHUNK)  # type: ignore[union-attr]
        text = unfinished + chunk
        is_binary = re.search(rb"[\1-\x08\x10-\x1a]", text) or text.startswith(codecs.BOM_UTF16)
        if is_binary or len(unfinished) > CHUNK:
            raise ShowtellError(
                "standard input does not hold paths. Give one a line, in UTF-8, and not the photo."
            )
        lines = re.split(rb"[\r\n\0]", text)
        if chunk:
            unfinished = lines.pop()
        lines = [line.removeprefix(codecs.BOM_UTF8) for line in lines]
        if paths := [os.fsdecode(line) for line in lines if line.strip()]:
            yield paths
        if not chunk:
            return
