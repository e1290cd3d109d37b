"""Keeping OpenMP's threads from spinning while other programs need the cores.

They wait for each other by spinning, which is fastest on an idle machine, but beside a busy process
takes the core that the awaited thread needs. libgomp reads its settings only once, yet spins little
while it has more threads than there are CPUs. So it gets sleeping ones when ours are kept waiting.
The working threads stay the same, and so do the results.
"""

import ctypes
import os
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

# Shares of the time that our threads wait for a core.
CROWDED = 0.2
CALM = 0.1
SECONDS = 0.25
CALM_READINGS = 12


@cache
def yield_when_crowded() -> None:
    """Start watching, for the life of this process. It needs Linux, and torch to be loaded."""
    if Path("/proc/self/schedstat").exists() and hasattr(ctypes.CDLL(None), "GOMP_parallel"):
        threading.Thread(target=_watch, daemon=True).start()


def _waited() -> float:
    """Seconds in which this process's threads were ready to run, and had no core."""
    total = 0
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # it has just ended
            total += int((task / "schedstat").read_text().split()[1])
    return total / 1e9


def _hold_threads(until: threading.Event) -> None:
    loaded = ctypes.CDLL(None)
    loaded.GOMP_parallel(loaded.getpid, None, len(os.sched_getaffinity(0)) + 1, 0)
    until.wait()  # a team lives as long as the thread that started it


def _watch() -> None:
    release = None
    calm = 0
    before = _waited()
    while True:
        time.sleep(SECONDS)
        now = _waited()
        share = (now - before) / SECONDS
        before = now
        calm = calm + 1 if share < CALM else 0
        if share > CROWDED and not release:
            release = threading.Event()
            threading.Thread(target=_hold_threads, args=[release], daemon=True).start()
        elif release and calm >= CALM_READINGS:
            release.set()
            release = None
