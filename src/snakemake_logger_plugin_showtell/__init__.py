"""`snakemake --logger showtell`: a line for each job. Snakemake's own account stays in its log.

Snakemake imports every plug-in at each start, so showtell is imported only when it is needed.
"""

import logging
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent
from snakemake_interface_logger_plugins.settings import LogHandlerSettingsBase

# What Snakemake adds to the message that one of our jobs has given itself.
_AFTER_OUR_FAILURE = re.compile(r"(?s)CalledProcessError.*__main__\.py'? stage ")
_OF_NO_USE = re.compile(
    "At least one job did not|Exiting because a job|Restored previous version"
    "|Assuming unrestricted shared filesystem|jobs have missing provenance"
)
_KILLED = re.compile(r"died with <Signals\.SIGKILL|exit status 137")


@dataclass
class LogHandlerSettings(LogHandlerSettingsBase):
    verbose: bool = field(default=False, metadata={"help": "Show Snakemake's own account too."})


class LogHandler(LogHandlerBase):
    writes_to_stream = True
    writes_to_file = False
    has_filter = False
    has_formatter = False
    needs_rulegraph = False

    def __post_init__(self) -> None:
        self._verbose = self.common_settings.verbose or getattr(self.settings, "verbose", False)
        self._running = False  # else Snakemake is only asked something, and its answer is shown
        self._total = 0
        self._started: dict[int, Any] = {}  # the record of each job's start

    def emit(self, record: Any) -> None:
        event = getattr(record, "event", None)
        if event == LogEvent.JOB_INFO:
            from showtell.scheduling.stamps import reason_in

            record.reason = reason_in(record.input) or record.reason
        if event in (LogEvent.WORKFLOW_STARTED, LogEvent.RUN_INFO):
            self._running = not self.common_settings.dryrun
        if self._verbose:
            self._write(self.format(record))
        if self._running:
            self._tell_of_run(record, event)
        elif event != LogEvent.WORKFLOW_STARTED:
            self._pass_on(record)

    def _tell_of_run(self, record: Any, event: LogEvent | None) -> None:
        text = str(record.msg)
        if event == LogEvent.RUN_INFO:
            self._total = getattr(record, "stats", {}).get("total", self._total)
        elif event == LogEvent.JOB_INFO:
            self._started[record.jobid] = record
            self._write(f"[{len(self._started)}/{self._total}] {_title(record)}")
        elif event == LogEvent.JOB_ERROR and _is_ours(self._started.get(record.jobid)):
            self._tell_of_failure(self._started[record.jobid], record)
        elif text.startswith("Nothing to be done"):
            self._write("Nothing to be done: all is up to date.")
        elif _AFTER_OUR_FAILURE.search(text):
            if _KILLED.search(text):
                self._write("error: a job was killed, perhaps for lack of memory")
        elif event == LogEvent.SHELLCMD or record.levelno >= logging.WARNING:
            self._pass_on(record)

    def _tell_of_failure(self, job: Any, error: Any) -> None:
        log = _path(job.log[0])
        if not job.local:  # so nothing of it has been shown
            self._write(error.rule_msg or error.msg)
            with suppress(OSError):
                _, marker, message = log.read_text(errors="replace").rpartition("error: ")
                self._write(f"{marker}{message}"[-2000:])
        self._write(f"{_title(job)} failed; its log is {log}")

    def _pass_on(self, record: Any) -> None:
        is_written = self._verbose
        if not is_written and not _OF_NO_USE.search(str(record.msg)):
            self._write(self.format(record))

    def _write(self, text: str) -> None:
        stream = sys.stdout if self.common_settings.stdout else sys.stderr
        with suppress(BrokenPipeError):  # `| head` has seen enough
            stream.write(f"{text}\n")
            stream.flush()


def _path(listed: str) -> Path:
    """Snakemake lists flags after a file's name, as in `models/a_b (update)`."""
    return Path(listed.partition(" ")[0])


def _is_ours(job: Any) -> bool:
    return bool(job and re.search(r"__main__\.py'? stage ", job.shellcmd or ""))


def _title(job: Any) -> str:
    wildcards = dict(job.wildcards)
    if "seed" in wildcards and _is_ours(job):
        wildcards = {"model": _model_of_run(job), **wildcards, "seed": f"seed {wildcards['seed']}"}
    about = [str(value) for name, value in wildcards.items() if name != "key" and value != "1-of-1"]
    return f"{job.rule_name}: {', '.join(about)}" if about else job.rule_name


def _model_of_run(job: Any) -> str:
    """Models can share a run, so only its call says for which one it is."""
    from showtell.cache.calls import Call
    from showtell.cache.paths import rule_of

    out = _path(job.output[0])
    found = rule_of(out)
    assert found
    return Call.read(found[0], out).arguments.get("name", "")
