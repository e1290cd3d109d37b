"""Which failed jobs are worth submitting again, and with how much memory."""

import logging
import time
from collections import defaultdict
from pathlib import Path

from showtell.cache.attempts import Attempt

MOST_MEMORY = 4  # times the first attempt's
START_SECONDS = 120  # of a job's time limit, what may pass before its stage begins

log = logging.getLogger(__name__)


class Retries:
    def __init__(self) -> None:
        self.memory: dict[Path, int] = defaultdict(lambda: 1)  # a factor, by the job's output
        self.second_chances: set[Path] = set()

    def allow(self, out: Path, minutes: float) -> bool:
        """A job that saved work or was pre-empted goes on. A doubtful one gets one more chance."""
        last = Attempt.take(out)
        timed_out = (last.ended or time.time()) - last.began > 60 * minutes - START_SECONDS
        # What the kernel or the scheduler kills for its memory gets no signal first.
        if last.outcome == "memory" or (last.outcome == "running" and not timed_out):
            self.memory[out] = min(2 * self.memory[out], MOST_MEMORY)
            log.warning("%s was killed or ran out of memory; a retry gets more", out)
        failed = last.outcome == "failed"
        preempted = last.outcome == "stopped" and not timed_out
        if preempted or (last.saved and not failed):
            return True
        if out in self.second_chances or (failed and not last.saved):
            log.warning("%s is not tried again, since it would fail again. See its log.", out)
            return False
        self.second_chances.add(out)
        return True
