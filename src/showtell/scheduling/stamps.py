"""Stamps: small files that make Snakemake run a stale job, and whose names tell it why."""

import os
import re
import shutil
import time
from pathlib import Path

from showtell.cache.paths import MEMO
from showtell.io.files import digest

FOLDER = MEMO / "stale"


def path(out: Path, reason: str) -> Path:
    name = re.sub(r"[^\w.-]+", "_", reason, flags=re.ASCII)[:200]
    return FOLDER / digest(str(out))[:8] / name


def write(outputs: list[Path], reason: str) -> list[str]:
    """The stamp, as a list of inputs. A job that has no output yet runs without one."""
    existing = [out for out in outputs if out.exists()]
    if not existing:
        return []
    stamp = path(outputs[0], reason)
    stamp.parent.mkdir(parents=True, exist_ok=True)
    # Snakemake passes over a newer file whose content it has seen, so each is different.
    stamp.write_text(f"{reason}\n{time.time_ns()}\n", encoding="utf-8", errors="backslashreplace")
    newest = max(_time_of(out) for out in existing)
    if stamp.stat().st_mtime <= newest:
        os.utime(stamp, (newest + 1, newest + 1))
    return [str(stamp)]


def _time_of(out: Path) -> float:
    marker = out / ".snakemake_timestamp"  # what Snakemake takes for a folder's time
    return (marker if marker.exists() else out).lstat().st_mtime


def reason_in(inputs: list[str]) -> str | None:
    for name in inputs:
        if Path(name).is_relative_to(FOLDER) and Path(name).exists():
            return Path(name).read_text(encoding="utf-8").rsplit("\n", 2)[0]
    return None


def remove_all() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
