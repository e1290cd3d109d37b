"""`showtell stage`: the command of every rule. It does one job, as planning has described it."""

import argparse
import faulthandler
import logging
import os
import sys
import typing
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from pydantic import TypeAdapter

from showtell.cache.attempts import attempt_at
from showtell.cache.calls import Call
from showtell.cache.jobs import Source
from showtell.cache.records import Record
from showtell.cache.work import Work
from showtell.errors import ShowtellError
from showtell.hardware.machine import MOVED, collector_paused, move_to, usable_cpus
from showtell.io.progress import start_logging

log = logging.getLogger("showtell")


def stage(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="showtell stage")
    parser.add_argument("rule")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=1)
    given = parser.parse_args(arguments)

    call = Call.read(given.rule, given.out)
    python = call.arguments.get("python")
    if python and MOVED not in os.environ:
        move_to(python)
    start_logging(given.log)
    # A bug's traceback, and a crash's, must reach the rule's log.
    sys.excepthook = lambda *error: log.error("", exc_info=error)
    faulthandler.enable(os.open(given.log, os.O_WRONLY | os.O_APPEND))
    # Before torch and NumPy load: `--cores 8` on two cores must not start eight threads.
    threads = min(given.threads, usable_cpus())
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = str(threads)

    with attempt_at(given.out):
        if call.error:
            raise ShowtellError(call.error)
        if is_still_fresh(call):
            log.info("%s is up to date: nothing that it is made from has changed", given.out)
        else:
            run_stage(call, threads)
    if call.stamp:  # Snakemake deletes an output that is older than an input
        with suppress(FileNotFoundError):
            os.utime(call.stamp, (0, 0))


def _read(source: Source) -> str | None:
    from showtell.planning.sources import read_source  # not before the threads are set

    return read_source(source)


def is_still_fresh(call: Call) -> bool:
    """A job that follows a user's rule is started whether or not that rule changed anything."""
    if call.fresh_unless is None:
        return False
    record = Record.of(call.outputs[0])
    for label, source in call.fresh_unless.items():
        if _read(source) not in (None, record.sources.get(label)):
            return False
    return not call.places or _read(call.places) == record.places


def run_stage(call: Call, threads: int) -> None:
    """Do the job, and leave its record."""
    record = call.record
    # Before the work, so that an edit while the stage runs outdates its result.
    record.sources = {label: _read(source) for label, source in call.sources.items()}
    work = Work(record, call.reads, call.outputs)

    module, _, function = call.stage.partition(".")
    with collector_paused(for_good=True):
        run = getattr(import_module(f"showtell.stages.{module}"), function or "run")
    given = call.arguments | {"threads": threads}
    arguments = {}
    for name, kind in typing.get_type_hints(run).items():
        if kind is Work:
            arguments[name] = work
        elif name in given:
            arguments[name] = TypeAdapter(kind).validate_python(given[name])
    run(**arguments)

    for label, source in call.sources.items():  # those that the stage has fetched
        record.sources[label] = record.sources[label] or _read(source)
    record.places = _read(call.places) if call.places else None
    work.finish()
