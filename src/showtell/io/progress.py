"""Messages and progress, on standard error and in a rule's log."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
# Seconds between lines, at first and at most.
INTERVAL = 15
LONGEST = 60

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

    # Totals of this process.
    all_items = 0
    all_seconds = 0.0

    def __init__(
        self, task: str, total: int | None, unit: str, grows: bool = True, at_most: bool = False
    ) -> None:
        """`grows`: this work is longer on a larger data set. `at_most`: it may stop early."""
        self.task = task
        self.total = total
        self.unit = unit
        self.grows = grows
        self.at_most = at_most
        self.done = 0
        # The first items are slow, so the rate is counted from after them.
        self.first_done = 0
        self.first_time = 0.0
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
        if not self.first_done:
            self.first_done = self.done
            self.first_time = now
        finished = count and self.done == self.total and now - self.began > 1
        # A long job reports less often as it goes on.
        if finished or now - self.reported >= min(max(INTERVAL, (now - self.began) / 4), LONGEST):
            self.reported = now
            later = self.done - self.first_done
            seconds = now - self.first_time
            steady = later and seconds > 1 and not finished
            rate = later / seconds if steady else self.done / (now - self.began)
            speed = f"{rate:.2f}/s" if rate < 1 else f"{rate:.1f}/s"
            line = f"{self.task}: {self.done}/{self.total or '?'} {self.unit}, {speed}"
            if self.total and steady:
                left = timedelta(seconds=round((self.total - self.done) / rate))
                line += f", at most {left} left" if self.at_most else f", {left} left"
            log.info(line)

    def over(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            yield item
            self.advance()
