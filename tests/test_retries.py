"""What a job says of its end, and what the scheduler makes of it."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

from showtell.cache.calls import Call
from showtell.scheduling.retries import Retries

OUT = Path("out.json")
SAVE = "note_saved_work(); "
FAIL, STOP, KILL = "1 / 0", "os.kill(os.getpid(), 15); time.sleep(9)", "os.kill(os.getpid(), 9)"


def attempt(code):
    """A job's own process, whose stage is this line."""
    Call().write("x", OUT)
    script = (
        "import os, time; from showtell.commands import stage;"
        "from showtell.cache.attempts import note_saved_work;"
        f"stage.run_stage = lambda *_: exec({code!r});"
        f"stage.stage(['x', '--out', '{OUT}', '--log', 'log'])"
    )
    done = subprocess.run([sys.executable, "-c", script], env={"PYTHONPATH": str(ROOT / "src")})
    assert done.returncode


@pytest.mark.parametrize(
    ("code", "minutes", "answers", "memory"),
    [
        (FAIL, 60, [False], 1),
        (SAVE + FAIL, 60, [True, False], 1),
        (STOP, 60, [True, True], 1),  # pre-empted
        (STOP, 1, [True, False], 1),  # at its time limit, with nothing to show
        (SAVE + STOP, 1, [True, True], 1),
        (SAVE + KILL, 1, [True, True], 1),  # Grid Engine's time limit
        (KILL, 60, [True], 2),
        ("bytearray(1 << 60)", 60, [True, False], 4),
    ],
)
def test_which_jobs_are_submitted_again(code, minutes, answers, memory):
    retries = Retries()
    for answer in answers:
        attempt(code)
        assert retries.allow(OUT, minutes) == answer
    assert retries.memory[OUT] == memory


def test_a_job_that_never_starts_gets_one_more_chance():
    retries = Retries()
    assert [retries.allow(OUT, 60) for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    ("code", "line"), [(FAIL, "ZeroDivisionError"), ("os.kill(os.getpid(), 11)", "Segmentation")]
)
def test_a_traceback_reaches_the_rules_log(code, line):
    attempt(code)
    assert line in (log := Path("log").read_text())
    assert "stage.py" in log
