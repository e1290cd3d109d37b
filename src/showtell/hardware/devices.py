"""Choosing the CPU or a GPU, and keeping that GPU from the other jobs."""

import logging
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import filelock
import torch

from showtell.errors import ShowtellError
from showtell.hardware.crowding import yield_when_crowded
from showtell.hardware.gpus import gpu_fault, why_no_gpu
from showtell.hardware.machine import keep_freed_memory
from showtell.io.locks import try_lock

CPU = torch.device("cpu")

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


def _free_gpu(name: str, locks: Path) -> tuple[torch.device, filelock.BaseFileLock | None]:
    if not (gpus := _gpu_count(name)):
        return pick_device(name), None
    faults: dict[int, str] = {}
    for seconds in count():
        for index in sorted({*range(gpus)} - {*faults}):
            file = locks / str(torch.cuda.get_device_properties(index).uuid)
            if lock := try_lock(file, across_nodes=False):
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
def claim_device(name: str, locks: Path = Path("work/gpus")) -> Iterator[torch.device]:
    """The device for a job: the CPU, or a GPU that no other job of this folder has."""
    device, lock = _free_gpu(name, locks)
    keep_freed_memory()
    if lock:
        torch.cuda.set_device(device)
    elif torch.get_num_threads() > 1:
        yield_when_crowded()
    log.info("running on %s%s", f"GPU {device.index}, " if lock else "", describe(device))
    try:
        yield device
    except torch.OutOfMemoryError:
        raise ShowtellError(
            f"{describe(device)} ran out of memory. Use a GPU with more free memory; or, in "
            "training, lower `train.batch` or `scst.batch`."
        ) from None
    finally:
        if lock:
            lock.release()


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
