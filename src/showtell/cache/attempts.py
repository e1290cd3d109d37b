"""How a job's latest attempt went, for the scheduler that may repeat it, and how long it took."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from showtell.cache.paths import MEMO
from showtell.errors import Killed, Stopped
from showtell.io.files import digest, read_json, write_json
from showtell.io.progress import Progress

# A job that is killed outright, as for its memory, stays "running".
Outcome = Literal["unstarted", "running", "stopped", "memory", "failed", "done"]


@dataclass
class Attempt:
    outcome: Outcome = "unstarted"
    began: float = 0
    ended: float = 0
    saved: bool = False  # it has saved work that another attempt can go on from

    @classmethod
    def take(cls, out: Path) -> "Attempt":
        """Read and remove it, so that an attempt that never starts is not taken for this one."""
        file = _file("attempts", out)
        attempt = cls(**read_json(file)) if file.exists() else cls()
        file.unlink(missing_ok=True)
        return attempt

    def write(self, out: Path) -> None:
        with suppress(OSError):  # on a full disk, the job's own error says more
            write_json(_file("attempts", out), asdict(self))

    def end(self, out: Path, outcome: Outcome) -> None:
        self.outcome = outcome
        self.ended = time.time()
        self.write(out)


_running: dict[Path, Attempt] = {}  # this process's job, if it is one, by its output


def _file(kind: str, out: Path) -> Path:
    return MEMO / kind / f"{digest(str(out))}.json"


def note_saved_work() -> None:
    for out, attempt in _running.items():
        if not attempt.saved:
            attempt.saved = True
            attempt.write(out)


@contextmanager
def attempt_at(out: Path) -> Iterator[None]:
    """Note how the job in this process ends."""
    attempt = Attempt("running", began=time.time())
    attempt.write(out)
    _running[out] = attempt

    def stop(*_: object) -> None:
        attempt.end(out, "stopped")
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except Exception as error:
        attempt.end(out, _outcome_of(error))
        raise
    attempt.end(out, "done")
    _note_timing(out, attempt.ended - attempt.began)


def _outcome_of(error: Exception) -> Outcome:
    if isinstance(error, Stopped):
        return "stopped"
    if isinstance(error, MemoryError | Killed) or "allocate memory" in str(error):
        return "memory"
    return "failed"


def _note_timing(out: Path, seconds: float) -> None:
    # A job that found most of its work saved says nothing of what that work costs.
    if 2 * Progress.all_items >= timing(out).get("items", 0):
        taken = {"seconds": seconds, "items": Progress.all_items, "in_loops": Progress.all_seconds}
        with suppress(OSError):
            write_json(_file("timings", out), taken)


def timing(out: Path) -> dict[str, float]:
    """A job's `seconds`, and of those the ones `in_loops` over its `items`, such as photos."""
    file = _file("timings", out)
    return read_json(file) if file.exists() else {}
