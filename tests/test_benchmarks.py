"""That the benchmark runs. No test judges its times."""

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
