"""`--forcerun`. A note for each forced job lets a run that was killed go on, flag or no flag."""

import time
from pathlib import Path

from showtell.cache.digests import code_digest
from showtell.cache.jobs import Job
from showtell.cache.paths import FORCED
from showtell.cache.records import Record
from showtell.io.files import digest, read_json, write_json


def _note(key: str, out: Path) -> Path:
    return FORCED / f"{digest([key, str(out)])}.json"


def pending_force(key: str, out: Path) -> int:
    """When this job was forced, if it has not been computed anew since; else 0."""
    note = _note(key, out)
    if not note.exists():
        return 0
    when = read_json(note)["when"]
    return when if when > Record.of(out).forced_at else 0


def start_forcing(jobs: list[Job]) -> None:
    """Note these jobs as forced now, unless a killed run of the same code has noted them all."""
    notes = [_note(job.key, job.out) for job in jobs]
    resuming = all(note.exists() and read_json(note)["code"] == code_digest() for note in notes)
    if not resuming:
        now = time.time_ns()
        for note in notes:
            write_json(note, {"when": now, "code": code_digest()})


def end_forcing(jobs: list[Job]) -> None:
    """Remove the notes that have been acted on, of these jobs and of all before them."""
    for job in {earlier for last in jobs for earlier in last.upstream}:
        if not pending_force(job.key, job.out):
            _note(job.key, job.out).unlink(missing_ok=True)
