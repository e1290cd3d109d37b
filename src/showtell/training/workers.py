"""Starting and watching the processes of one run, with torchrun's launcher.

They are all on this machine. So they meet through a file, and listen on loopback alone.
"""

import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, wait
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch.distributed.elastic.multiprocessing import (
    DefaultLogsSpecs,
    SignalException,
    start_processes,
)

from showtell.errors import Killed, ShowtellError, Stopped
from showtell.hardware.devices import pick_device, running_on
from showtell.hardware.memory import is_out_of_memory

T = TypeVar("T")
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
POLL_SECONDS = 0.1
BLAME_SECONDS = 3

log = logging.getLogger("showtell")


def run_in_processes(
    work: Callable[[torch.device], T], devices: Sequence[str], watch: Callable[[], None]
) -> T:
    """What `work` returns in the first of one process for each device.

    That process's log, and any one's error, become this one's. `watch` is called meanwhile.
    """
    threads = max(1, torch.get_num_threads() // len(devices))
    pipes = [multiprocessing.Pipe(duplex=False) for _ in devices]
    readers = [reader for reader, _ in pipes]
    errors: list[Exception] = []
    logging.getLogger("torch.distributed.elastic").setLevel(logging.CRITICAL)  # we tell of failures
    # Read as torch loads. Else each process warns that it looked for unused weights in vain.
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
    with tempfile.TemporaryDirectory() as folder, _keeping_signal_handlers():
        meeting = Path(folder, "meeting")
        arguments = {
            rank: (work, rank, devices, threads, meeting, writer)
            for rank, (_, writer) in enumerate(pipes)
        }
        loopback = {"GLOO_SOCKET_IFNAME": LOOPBACK, "NCCL_SOCKET_IFNAME": LOOPBACK}
        environments = dict.fromkeys(arguments, loopback)
        workers = start_processes("train", _work, arguments, environments, DefaultLogsSpecs(folder))
        try:
            while not (result := workers.wait(0)):
                errors += _relay(readers, POLL_SECONDS)
                watch()
        except SignalException as told:
            workers.close(signal.SIGTERM)  # on which they save their work
            if told.sigval == signal.SIGINT:
                raise KeyboardInterrupt from None
            errors += _relay(readers)
            stopped = (error for error in errors if isinstance(error, Stopped))
            raise next(stopped, Stopped("told to stop; a rerun goes on.")) from None
        finally:
            workers.close()
            errors += _relay(readers)
            watch()
    for rank, failure in result.failures.items():
        if failure.exitcode > 0 and errors:
            raise errors[0]
        how = f"ended with code {failure.exitcode}"
        if failure.exitcode < 0:
            how = f"was killed by {failure.signal_name()}, perhaps for lack of memory"
        raise Killed(
            f"training process {rank + 1} of {len(devices)} {how}. A rerun goes on from the last "
            "saved step, also with fewer `processes`."
        )
    return result.return_values[0]


def _relay(readers: list[Any], seconds: float = 0) -> list[Exception]:
    """Log the records that have come, and return the errors."""
    errors = []
    ready: list[Any] = wait(readers, seconds)
    while ready:
        for message in [reader.recv() for reader in ready]:
            if isinstance(message, logging.LogRecord):
                log.handle(message)
            else:
                errors.append(message)
        ready = wait(readers, 0)
    return errors


@contextmanager
def _keeping_signal_handlers() -> Iterator[None]:
    """The launcher sets its own, and leaves them."""
    numbers = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
    before = {number: signal.getsignal(number) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _work(
    work: Callable[[torch.device], T],
    rank: int,
    devices: Sequence[str],
    threads: int,
    meeting: Path,
    parent: Connection,
) -> T:
    """The life of one process."""
    queue: Any = SimpleNamespace(put_nowait=parent.send)
    log.handlers = [QueueHandler(queue) if rank == 0 else logging.NullHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False
    torch.set_num_threads(threads)
    try:
        with running_on(pick_device(devices[rank])) as device:
            backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
            store = dist.FileStore(os.fspath(meeting), len(devices))
            dist.init_process_group(backend, store=store, rank=rank, world_size=len(devices))
            result = work(device)
            dist.destroy_process_group()
            return result
    except (ShowtellError, OSError) as error:
        parent.send(error)
    except Exception as error:
        if not is_out_of_memory(error):
            # This may only follow from another process's end, which must be noticed first.
            time.sleep(BLAME_SECONDS)
        kind = MemoryError if is_out_of_memory(error) else RuntimeError
        parent.send(kind(f"in training process {rank + 1}:\n{traceback.format_exc()}"))
    sys.exit(1)
