"""How a Snakemake rule calls its stage: `stage NAME JSON --log FILE --threads N`."""

import faulthandler
import json
import logging
import os
import sys
import typing
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from showtell.cache.attempts import attempt_at
from showtell.cache.records import Record, Work
from showtell.hardware.machine import MOVED, collector_paused, move_to, usable_cpus
from showtell.io.progress import start_logging


def stage(arguments: list[str]) -> None:
    name, text, _, log, _, wanted = arguments
    call = json.loads(text)
    if (python := call["arguments"].get("python")) and MOVED not in os.environ:
        move_to(python)
    start_logging(Path(log))
    # A bug's traceback, and a crash's, must reach the rule's log.
    sys.excepthook = lambda *error: logging.getLogger("showtell").error("", exc_info=error)
    faulthandler.enable(os.open(log, os.O_WRONLY | os.O_APPEND))
    # Before torch and NumPy load: `--cores 8` on two cores must not start eight threads.
    threads = min(int(wanted), usable_cpus())
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = str(threads)
    with attempt_at(Path(call["outputs"][0])):
        run_stage(name, call, threads)


def run_stage(name: str, call: dict[str, Any], threads: int) -> None:
    """Do a job as `Plan.call` describes it, and leave its record."""
    record = Record(**call["record"])

    def read_sources() -> None:
        for label, source in call["sources"].items():
            read = import_module("showtell.planning.sources").read_source
            record.sources[label] = record.sources.get(label) or read(source)

    read_sources()  # first, so that an edit while the stage runs outdates its result
    work = Work(record, call["reads"], [*map(Path, call["outputs"])])
    module, _, function = name.partition(".")
    with collector_paused(for_good=True):
        run = getattr(import_module(f"showtell.stages.{module}"), function or "run")
    types, given = typing.get_type_hints(run), call["arguments"] | {"threads": threads}
    values = {
        key: TypeAdapter(types[key]).validate_python(given[key]) for key in types.keys() & given
    }
    run(**values, **{"work": work} if "work" in types else {})
    read_sources()  # those that it has fetched
    work.finish()
