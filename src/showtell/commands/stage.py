"""How a Snakemake rule calls its stage: `stage NAME JSON --log FILE --key value…`."""

import inspect
import json
import os
import typing
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from showtell.machine import MOVED, move_to, usable_cpus
from showtell.progress import start_logging


def stage(arguments: list[str]) -> None:
    """The JSON holds the settings that the rule is cached on; the flags, its files and hardware."""
    name, settings, *flags = arguments
    given: dict[str, list[str]] = {}
    for flag in flags:
        if flag.startswith("--"):
            values = given.setdefault(flag[2:].replace("-", "_"), [])
        else:
            values.append(flag)
    if (python := given.pop("python", [])) and MOVED not in os.environ:
        move_to(python[0])
    start_logging(Path(given.pop("log")[0]))
    # Before torch and NumPy load: `--cores 8` on two cores must not start eight threads.
    threads = min(int(given.pop("threads", ["1"])[0]), usable_cpus())
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = str(threads)

    module, _, function = name.partition(".")
    run = getattr(import_module(f"showtell.stages.{module}"), function or "run")
    types = typing.get_type_hints(run)
    options: dict[str, Any] = json.loads(settings)
    del options["revision"]
    for key, values in given.items():
        options[key] = values if typing.get_origin(types[key]) is list else next(iter(values), None)
    if "threads" in inspect.signature(run).parameters:
        options["threads"] = threads
    run(**{key: TypeAdapter(types[key]).validate_python(value) for key, value in options.items()})
