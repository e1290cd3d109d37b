"""Running Snakemake with a line for each job. Its own account stays in its log."""

import io
import logging
import re
import sys
from contextlib import redirect_stderr, suppress
from pathlib import Path
from typing import Any

import snakemake.cli
from snakemake.logging import LoggerManager, get_event
from snakemake_interface_logger_plugins.common import LogEvent

# What Snakemake adds to a failed job's own message.
_AFTER_A_FAILURE = re.compile("CalledProcessError|At least one job did not|Exiting because a job")

log = logging.getLogger(__name__)


class Console:
    def __init__(self, verbose: bool) -> None:
        self.verbose, self.handler = verbose, logging.StreamHandler()
        self.ran = False  # else Snakemake was only asked something, and its answer is `held`
        self.held: list[str] = []
        self.total = 0
        self.jobs: dict[int, Any] = {}  # the record of each one's start

    def run(self, arguments: list[str]) -> None:
        """Returns only if Snakemake succeeded."""
        make_handler, parse = LoggerManager._default_streamhandler, snakemake.cli.parse_args

        def filtered(manager: Any) -> Any:
            self.handler = make_handler(manager)
            if not manager.settings.dryrun:
                self.handler.addFilter(self)
            return self.handler

        def parsed(argv: list[str]) -> Any:
            try:
                with redirect_stderr(said := io.StringIO()):
                    return parse(argv)
            finally:
                lines = said.getvalue().splitlines(True)
                sys.stderr.writelines(
                    s for s in lines if self.verbose or not s.startswith("Using ")
                )

        LoggerManager._default_streamhandler, snakemake.cli.parse_args = filtered, parsed
        try:
            snakemake.cli.main(arguments)
        except SystemExit as exit:
            if exit.code:
                raise
        finally:
            LoggerManager._default_streamhandler, snakemake.cli.parse_args = make_handler, parse
        if not self.ran:
            self.handler.stream.writelines(f"{text}\n" for text in self.held)

    @property
    def outputs(self) -> list[str]:
        return [path.partition(" ")[0] for job in self.jobs.values() for path in job.output]

    def filter(self, record: Any) -> bool:
        event, text = get_event(record), str(record.msg)
        if event == LogEvent.RUN_INFO:
            self.total = getattr(record, "stats", {}).get("total", self.total)
        elif event == LogEvent.JOB_INFO:
            self.ran, self.jobs[record.jobid] = True, record
            log.info("[%d/%d] %s", len(self.jobs), self.total, _title(record))
        elif event == LogEvent.JOB_ERROR and record.jobid in self.jobs:
            self._failed(self.jobs[record.jobid], text)
            return self.verbose
        elif text.startswith("Nothing to be done"):
            self.ran = True
            log.info("Nothing to be done: all is up to date.")
        if record.levelno >= logging.WARNING and not self.verbose:
            if killed := re.search(r"(?:died with <Signals\.SIGKILL|exit status 137)", text):
                log.error("error: a job was killed, perhaps for lack of memory")
            return not (killed or _AFTER_A_FAILURE.search(text))
        if self.verbose or event == LogEvent.SHELLCMD:
            return True
        self.held.append(self.handler.format(record))
        return False

    def _failed(self, job: Any, text: str) -> None:
        file = job.log[0].partition(" ")[0] if job.log else ".snakemake/log"
        if not job.local:  # so nothing of it has been shown
            log.error("%s", text)
            with suppress(OSError):
                log.error("%s", "".join(Path(file).read_text().rpartition("error: ")[1:])[-2000:])
        log.error("%s failed; its log is %s", _title(job), file)


def _title(job: Any) -> str:
    parts = (f"seed {v}" if k == "seed" else v for k, v in job.wildcards.items() if k != "key")
    # Models can share a run, so only its command says for which one it is.
    model = re.findall(r'"name": "([\w-]+)"', job.shellcmd)[:1] if "seed" in job.wildcards else []
    about = ", ".join(part for part in (*model, *parts) if part != "1-of-1")
    return f"{job.rule_name}: {about}".removesuffix(": ")
