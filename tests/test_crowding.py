"""OpenMP's threads, beside other programs. How fast they are is in `benchmarks/`."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import need

# The waits are made up, since this machine may be crowded or not.
SCRIPT = """
import ctypes, itertools, os, time, torch
from showtell.hardware import crowding

if not hasattr(ctypes.CDLL(None), "GOMP_parallel"):
    raise SystemExit(print("another OpenMP"))

def threads():
    return len(os.listdir("/proc/self/task"))

def until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    raise SystemExit(f"there are {threads()} threads, and were {calm}")

torch.set_num_threads(2)
x = torch.randn(1 << 20)
plain, clock, crowded = x.sum(), itertools.count(), False
crowding.SECONDS, crowding._waited = 0.01, lambda: next(clock) * crowded
crowding.yield_when_crowded()
time.sleep(0.1)
calm, crowded = threads(), True
until(lambda: threads() > calm + len(os.sched_getaffinity(0)))
assert x.sum() == plain and torch.get_num_threads() == 2
crowded = False
until(lambda: threads() == calm)
"""


@pytest.mark.slow
def test_sleeping_threads_come_with_a_crowd_and_go_with_it_and_change_no_sum():
    need(Path("/proc/self/schedstat").exists(), "the system does not tell a thread's waits")
    ran = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    need("another OpenMP" not in ran.stdout, "torch does not use libgomp")
    assert ran.returncode == 0, ran.stderr
