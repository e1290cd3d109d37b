"""Users' own rules that write files which our jobs read."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from snakemake.exceptions import RuleException, WorkflowError
from snakemake.io import is_flagged

from showtell.cache.jobs import Job
from showtell.scheduling import patches
from showtell.scheduling.command_line import is_ours


def as_snakemake_has_it(path: str) -> str:
    return os.path.normpath(os.path.expanduser(path))


class UsersRules:
    def __init__(self, workflow: Any, job_at: Callable[[Path], Job]) -> None:
        self._workflow = workflow
        self._job_at = job_at
        self._rules = [rule for rule in workflow.rules if rule.output and not is_ours(rule)]
        self._will_write: dict[str, bool] = {}
        self.output_holding = cache(self._output_holding)
        self._outputs_before = cache(self._find_outputs_before)

    def _output_holding(self, named: str) -> str | None:
        """The path, if a user's rule writes it; or else a `directory()` of theirs around it."""
        path = as_snakemake_has_it(named)
        if any(rule.is_producer(path) for rule in self._rules):
            return path
        outputs = [out for rule in self._rules for out in rule.output]
        folders = [out for out in outputs if is_flagged(out, "directory")]
        for parent in map(str, Path(path).parents[:-1]):
            if any(folder.match(parent) for folder in folders):
                return parent
        return None

    def _find_outputs_before(self, job: Job) -> set[str]:
        found = set()
        for paths in job.files.values():
            found |= {made for made in map(self.output_holding, paths) if made}
        for earlier in job.reads + job.after + [self._job_at(path) for path in job.origins]:
            found |= self._outputs_before(earlier)
        return found

    def come_before(self, job: Job) -> bool:
        return bool(self._rules and self._outputs_before(job))

    def will_change(self, job: Job) -> bool:
        """Whether this run writes anew a file behind the job."""
        return self.come_before(job) and any(map(self._is_due, self._outputs_before(job)))

    def _is_due(self, path: str) -> bool:
        if path not in self._will_write:
            self._will_write[path] = True  # the answer to a rule that leads back to itself
            self._will_write[path] = self._ask_snakemake(path)
        return self._will_write[path]

    def _ask_snakemake(self, path: str) -> bool:
        # Input functions run inside Snakemake's event loop, so this one needs another thread.
        with ThreadPoolExecutor(1) as thread:
            question = patches.would_write(self._workflow, path)
            try:
                return thread.submit(asyncio.run, question).result()
            except (RuleException, WorkflowError):
                # Snakemake takes a file that it cannot make as it is, or tells why it is lacking.
                return not os.path.exists(path)
