"""What the planners of all rules share."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from showtell.config.section import Section
from showtell.errors import exit_on_error
from showtell.files import digest, stamp

F = TypeVar("F", bound=Callable[..., Any])
Wildcards = Any
Inputs = dict[str, Any]


def asked_by_snakemake(method: F) -> F:
    """Snakemake would bury a planning error in a traceback; this ends the run with its message."""

    @functools.wraps(method)
    def guarded(self: object, wildcards: Wildcards) -> Any:
        with exit_on_error():
            return method(self, wildcards)

    return guarded  # type: ignore[return-value]


def job_settings(revision: int, watched: object = None, **settings: object) -> str:
    """A rule's one param: all that its stage reads, so all that it is cached on.

    Raise `revision` when a change to the stage's code outdates its outputs. `watched` is not
    passed to the stage: it stands for files that are too many to be inputs.
    """
    settings["revision"] = [revision, watched]
    return json.dumps(settings, sort_keys=True, default=_plain)


def _plain(section: Section) -> dict[str, Any]:
    return section.model_dump(mode="json")


def fingerprint(*sources: str | None) -> str:
    """Changes when a file at or below one of these paths does. Names and URLs are ignored."""
    paths = [Path(source).expanduser() for source in sources if source]
    files = [file for path in paths for file in [path, *sorted(path.rglob("*"))] if file.is_file()]
    return digest([[str(file), stamp(file)] for file in files])
