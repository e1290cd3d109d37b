"""What this machine has, known without importing torch."""

import math
import os
import sys
from pathlib import Path
from typing import NoReturn

from showtell.files import LAUNCHER

MOVED = "SHOWTELL_MOVED"


def usable_cpus() -> int:
    """Within the scheduler's CPU set and a container's quota."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = Path("/sys/fs/cgroup/cpu.max")
    quota, period = limit.read_text().split() if limit.exists() else ("max", "")
    return cpus if quota == "max" else min(cpus, math.ceil(int(quota) / int(period)))


def has_gpus() -> bool:
    return any(Path("/dev").glob("nvidia[0-9]*"))


def move_to(python: str) -> NoReturn:
    """Start this command again in another environment's interpreter, such as detectron2's."""
    os.execve(python, [python, "-P", LAUNCHER, *sys.argv[1:]], os.environ | {MOVED: "1"})
