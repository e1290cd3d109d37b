"""How a job's latest attempt went, for the scheduler that may repeat it, and how long it took."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from showtell.cache.paths import MEMO
from showtell.errors import Stopped
from showtell.io.files import digest, read_json, write_json
from showtell.io.progress import Progress


@dataclass
class Attempt:
    # A job that is killed outright, as for its memory, stays "running".
    outcome: Literal["unstarted", "running", "stopped", "memory", "failed", "done"] = "unstarted"
    began: float = 0
    ended: float = 0
    saved: bool = False  # work that another attempt can go on from

    @classmethod
    def take(cls, out: Path) -> "Attempt":
        """Once, so that an attempt that never starts is not taken for the one before it."""
        found = cls(**read_json(file)) if (file := _file("attempts", out)).exists() else cls()
        file.unlink(missing_ok=True)
        return found


_current: dict[Path, Attempt] = {}  # of this process


def _file(kind: str, out: Path) -> Path:
    return MEMO / kind / f"{digest(str(out))}.json"


def _note(**changes: Any) -> None:
    for out, attempt in _current.items():
        vars(attempt).update(changes)
        with suppress(OSError):  # on a full disk, the job's own error says more
            write_json(_file("attempts", out), asdict(attempt))


def note_saved_work() -> None:
    if not all(attempt.saved for attempt in _current.values()):
        _note(saved=True)


def _stop(*_: object) -> None:
    _note(outcome="stopped", ended=time.time())
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.kill(os.getpid(), signal.SIGTERM)


@contextmanager
def attempt_at(out: Path) -> Iterator[None]:
    """For a job's own process."""
    attempt = _current[out] = Attempt()
    _note(outcome="running", began=time.time())
    signal.signal(signal.SIGTERM, _stop)
    try:
        yield
    except Exception as error:
        memory = isinstance(error, MemoryError) or "allocate memory" in str(error)
        outcome = "stopped" if isinstance(error, Stopped) else "memory" if memory else "failed"
        _note(outcome=outcome, ended=time.time())
        raise
    _note(outcome="done", ended=time.time())
    # A job that found its work saved says nothing of what that work costs.
    if 2 * Progress.all_items >= timing(out).get("items", 0):
        loops = {"items": Progress.all_items, "in_loops": Progress.all_seconds}
        with suppress(OSError):
            write_json(_file("timings", out), {"seconds": attempt.ended - attempt.began} | loops)


def timing(out: Path) -> dict[str, float]:
    """A job's `seconds`, and of those the ones `in_loops` over its `items`, such as photos."""
    return read_json(file) if (file := _file("timings", out)).exists() else {}
