"""Choosing the CPU or a GPU, and keeping that GPU from the other jobs."""

import logging
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import torch

from showtell.errors import ShowtellError
from showtell.hardware.machine import keep_freed_memory

CPU = torch.device("cpu")

log = logging.getLogger(__name__)


def pick_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if kind not in ("cpu", "cuda") or (number and not number.isdigit()):
        raise ShowtellError(f"device '{name}' is unknown: choose auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise ShowtellError(
            f"device '{name}' was asked for, but torch finds {torch.cuda.device_count()} GPUs "
            "here. Check the driver and the job's GPU request, or choose the device cpu."
        )
    return torch.device(name)


@contextmanager
def claim_device(name: str, locks: Path = Path("work/gpus")) -> Iterator[torch.device]:
    """The device for a job: the CPU, or a GPU that no other job of this folder has."""
    device = pick_device(name)
    keep_freed_memory()
    if device.type == "cpu":
        log.info("running on %s", describe(device))
        yield device
        return
    locks.mkdir(parents=True, exist_ok=True)
    while True:
        for index in range(torch.cuda.device_count()):
            lock = filelock.FileLock(locks / str(torch.cuda.get_device_properties(index).uuid))
            try:
                held = lock.acquire(blocking=False)
            except filelock.Timeout:
                continue
            with held:
                torch.cuda.set_device(index)
                log.info("running on GPU %d, %s", index, torch.cuda.get_device_name(index))
                yield torch.device("cuda", index)
            return
        time.sleep(1)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
