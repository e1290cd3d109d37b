"""Choosing the CPU or a GPU, and keeping that GPU from the other jobs."""

import logging
import platform
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import filelock
import torch

from showtell.errors import ShowtellError, counted
from showtell.hardware.crowding import yield_when_crowded
from showtell.hardware.gpus import gpu_fault, why_no_gpu
from showtell.hardware.machine import keep_freed_memory
from showtell.io.locks import try_lock

CPU = torch.device("cpu")
LOCKS = Path("work/gpus")

log = logging.getLogger(__name__)


def _gpu_count(name: str) -> int:
    kind, _, number = name.partition(":")
    if name != "auto" and (kind not in ("cpu", "cuda") or (number and not number.isdecimal())):
        raise ShowtellError(f"device '{name}' is unknown: choose auto, cpu, cuda or cuda:N.")
    return torch.cuda.device_count() if kind != "cpu" and torch.cuda.is_available() else 0


def _without_gpu(name: str, fault: str | None) -> torch.device:
    if name.startswith("cuda"):
        cause = fault or (
            f"torch finds {_gpu_count(name)} GPUs here. Check the driver and the job's GPU "
            "request, or choose the device cpu."
        )
        raise ShowtellError(f"device '{name}' was asked for, but {cause}")
    if fault:
        log.warning("warning: running on the CPU, because %s", fault)
    return CPU


def pick_device(name: str) -> torch.device:
    gpus = _gpu_count(name)
    index = int(name.partition(":")[2] or 0)
    if index >= gpus:
        return _without_gpu(name, None if gpus or name.startswith("cpu") else why_no_gpu())
    device = torch.device(name.replace("auto", "cuda"))
    fault = gpu_fault(torch.cuda.current_device() if device.index is None else index)
    return _without_gpu(name, fault) if fault else device


def _lock_gpu(index: int, locks: Path) -> filelock.BaseFileLock | None:
    return try_lock(locks / str(torch.cuda.get_device_properties(index).uuid), across_nodes=False)


def _free_gpu(name: str, locks: Path) -> tuple[torch.device, filelock.BaseFileLock | None]:
    if not (gpus := _gpu_count(name)):
        return pick_device(name), None
    faults: dict[int, str] = {}
    for seconds in count():
        for index in sorted({*range(gpus)} - {*faults}):
            if lock := _lock_gpu(index, locks):
                if not (fault := gpu_fault(index)):
                    return torch.device("cuda", index), lock
                faults[index] = fault
                lock.release()
        if len(faults) == gpus:
            break
        if seconds % 600 == 0:
            log.info("waiting for a free GPU: other jobs of this folder have them all")
        time.sleep(1)
    return _without_gpu(name, faults[0]), None


@contextmanager
def claim_device(name: str, locks: Path = LOCKS) -> Iterator[torch.device]:
    """The device for a job: the CPU, or a GPU that no other job of this folder has."""
    device, lock = _free_gpu(name, locks)
    try:
        with running_on(device):
            yield device
    finally:
        if lock:
            lock.release()


@contextmanager
def claim_devices(name: str, processes: int, locks: Path = LOCKS) -> Iterator[list[str]]:
    """The name of a device for each of a job's processes: the CPU, or a GPU of its own."""
    gpus = _gpu_count(name)
    if not gpus:
        yield [str(pick_device(name))] * processes
        return
    if gpus < processes:
        raise ShowtellError(
            f"`processes: {processes}` needs a GPU for each, but this job has {gpus}. Lower it, or "
            "check the job's GPU request."
        )
    for seconds in count():
        # All or none: two jobs that each kept some would wait for each other.
        with ExitStack() as held:
            free: list[str] = []
            for index in range(gpus):
                if len(free) < processes and (lock := _lock_gpu(index, locks)):
                    held.callback(lock.release)
                    free.append(f"cuda:{index}")
            if len(free) == processes:
                yield free
                return
        if seconds % 600 == 0:
            log.info("waiting for %d free GPUs: other jobs of this folder have some", processes)
        time.sleep(1)


@contextmanager
def running_on(device: torch.device) -> Iterator[torch.device]:
    """Set this process up for long work on a device."""
    on_gpu = device.type == "cuda"
    keep_freed_memory()
    if on_gpu:
        torch.cuda.set_device(device)
    elif torch.get_num_threads() > 1:
        yield_when_crowded()
    log.info("running on %s%s", f"GPU {device.index}, " if on_gpu else "", describe(device))
    try:
        yield device
    except torch.OutOfMemoryError:
        raise ShowtellError(
            f"{describe(device)} ran out of memory. Use a GPU with more free memory. In training, "
            "you can also lower `batch`, or share it among more GPUs with `processes`."
        ) from None


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} CPU, {counted(torch.get_num_threads(), 'thread')}"
