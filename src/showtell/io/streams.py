"""Long sequences, taken in batches and worked on ahead of their reader."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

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
