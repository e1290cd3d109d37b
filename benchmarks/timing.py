"""Timing several programs in turns, so that a machine's slow minutes fall on all of them alike."""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from typing import NamedTuple

import torch

from showtell.hardware.machine import keep_freed_memory

Work = Callable[[], object]
ROUNDS = 5

_work: Work  # of this process


class Timing(NamedTuple):
    seconds: float  # the median of the rounds
    peak: float  # bytes


def mean_seconds(work: Work, device: torch.device, at_least: float) -> float:
    count = 0
    began = time.perf_counter()
    while not count or time.perf_counter() - began < at_least:
        work()
        if device.type == "cuda":
            torch.cuda.synchronize()
        count += 1
    return (time.perf_counter() - began) / count


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"))


def _start(set_up: Callable[[], Work]) -> None:
    global _work
    keep_freed_memory()
    (_work := set_up())()


def peak_bytes() -> int:
    """Of this process's memory."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024)


def _turn(device: torch.device, at_least: float) -> Timing:
    seconds = mean_seconds(_work, device, at_least)
    peak = torch.cuda.max_memory_allocated() if device.type == "cuda" else peak_bytes()
    return Timing(seconds, peak)


def in_turns(
    set_ups: dict[str, Callable[[], Work]], device: torch.device, turn: float = 0.5
) -> tuple[dict[str, Timing], dict[str, str]]:
    """Each has a process of its own. Also says why those that are not installed were skipped."""
    with ExitStack() as stack:
        pools = {name: stack.enter_context(new_process()) for name in set_ups}
        skipped = {}
        for name, pool in pools.items():
            try:
                pool.submit(_start, set_ups[name]).result()
            except ImportError as error:
                skipped[name] = str(error)
        turns: dict[str, list[Timing]] = {name: [] for name in pools if name not in skipped}
        for name in [*turns] * ROUNDS:
            turns[name].append(pools[name].submit(_turn, device, turn).result())
    timings = {
        name: Timing(statistics.median(timing.seconds for timing in rounds), rounds[-1].peak)
        for name, rounds in turns.items()
    }
    return timings, skipped
