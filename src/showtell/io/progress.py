"""Messages and progress, on standard error and in a rule's log."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")
INTERVAL = 15  # seconds between lines

log = logging.getLogger("showtell")


def start_logging(file: Path | None = None) -> None:
    """Send progress and warnings to standard error, and to a rule's log."""
    log.handlers = [logging.StreamHandler(sys.stderr)]
    if file:
        log.addHandler(logging.FileHandler(file, encoding="utf-8"))
    log.setLevel(logging.INFO)
    log.propagate = False
    logging.raiseExceptions = False  # a log on a full disk must not bury the real message


class Progress:
    """Logs the rate and the time left as whole lines, which parallel jobs cannot garble."""

    all_items, all_seconds = 0, 0.0  # of this process

    def __init__(self, task: str, total: int | None, unit: str, grows: bool = True) -> None:
        """`grows`: whether this work would be longer on a larger data set."""
        self.task, self.total, self.unit, self.grows = task, total, unit, grows
        self.done = 0
        self.began = self.reported = self.last = time.monotonic()

    @property
    def seconds(self) -> float:
        return self.last - self.began

    def advance(self, count: int = 1) -> None:
        self.done += count
        now = time.monotonic()
        if self.grows:
            Progress.all_items += count
            Progress.all_seconds += now - self.last
        self.last = now
        finished = count and self.done == self.total and now - self.began > 1
        if finished or now - self.reported >= INTERVAL:
            self.reported = now
            rate = self.done / (now - self.began)
            line = f"{self.task}: {self.done}/{self.total or '?'} {self.unit}, {rate:.1f}/s"
            if self.total and rate:
                line += f", {tqdm.format_interval((self.total - self.done) / rate)} left"
            log.info(line)

    def over(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            yield item
            self.advance()
