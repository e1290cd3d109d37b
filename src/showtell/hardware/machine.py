"""This machine and this process, without importing torch."""

import atexit
import ctypes
import gc
import math
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NoReturn

from showtell.io.files import LAUNCHER

MOVED = "SHOWTELL_MOVED"


def usable_cpus() -> int:
    """How many CPUs this process may use, by its affinity and its container's quota."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = Path("/sys/fs/cgroup/cpu.max")
    quota, period = limit.read_text().split() if limit.exists() else ("max", "")
    return cpus if quota == "max" else min(cpus, math.ceil(int(quota) / int(period)))


@cache
def _freeze_once() -> None:
    gc.freeze()
    atexit.register(gc.freeze)  # so that the exit walks nothing either


@contextmanager
def collector_paused(for_good: bool = False) -> Iterator[None]:
    """Turn garbage collection off while loading: it can double the time.

    With `for_good`, later collections also skip all that exists by the end.
    """
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if for_good:
            _freeze_once()
        if was_on:
            gc.enable()


def keep_freed_memory() -> None:
    """Keep glibc from returning each large tensor's memory, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold = -1
        mmap_threshold = -3
        ctypes.CDLL(None).mallopt(trim_threshold, 512 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 256 << 20)


def move_to(python: str) -> NoReturn:
    """Start this command again in another environment's interpreter, such as detectron2's."""
    os.execve(python, [python, "-P", LAUNCHER, *sys.argv[1:]], os.environ | {MOVED: "1"})
