"""That the benchmarks run. No test judges their times."""

import re
import subprocess
import sys

import pytest
from support import ROOT


@pytest.mark.slow
def test_a_row_is_printed_and_its_missing_peer_is_named(monkeypatch):
    monkeypatch.delenv("M2_AUTHORS", raising=False)
    command = [sys.executable, ROOT / "benchmarks/speed.py", "M2 beam"]
    printed = subprocess.check_output(command, text=True)
    row = r"^M2 beam 5.* float32 +\d+\.\d+ +\d+% of \d+ .*the authors' code skipped: M2_AUTHORS"
    assert re.search(row, printed, re.M), printed
    assert "soft" not in printed


@pytest.mark.slow
def test_the_self_critical_step_keeps_to_its_count_of_operators():
    command = [sys.executable, ROOT / "benchmarks/operators.py", "self-critical step float32"]
    *_, working = subprocess.check_output(command, text=True).split()
    assert 2000 < int(working) < 2400  # docs/performance.md has the count
