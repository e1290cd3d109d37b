"""Snakemake as the scheduler of a plan. It runs what the cache finds stale, and nothing else."""

import json
import shlex
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from snakemake.persistence import FileBackupMixin as Backups

from showtell.cache.jobs import Job
from showtell.config.catalog import Catalog
from showtell.errors import exit_on_error
from showtell.io.files import LAUNCHER, lock_folder
from showtell.io.progress import start_logging
from showtell.planning.plan import Plan
from showtell.planning.resources import Resources


class Scheduler:
    """Snakemake would bury a planning error in a traceback; here it ends the run with a message."""

    @exit_on_error()
    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        start_logging()
        self.asked: set[str] = set()  # the command's rules and files, before stale jobs join them
        self.workflow, self.plan = workflow, Plan(Catalog.here(config), self._is_forced)
        self.resources = Resources(self.plan.catalog, workflow)
        self.in_conda = "CONDA" in (m.name for m in workflow.deployment_settings.deployment_method)
        # Stages replace their outputs atomically, so a failed job needs no copy to go back to.
        Backups.backup_output = Backups.restore_output = lambda _, path: path.exists()

    def _is_forced(self, job: Job) -> bool:
        return not self.asked.isdisjoint([job.rule, *map(str, job.outputs.values())])

    def inputs(self, rule: str) -> Callable[[Any], list[str]]:
        """A job that is fresh has none, and one that is stale is forced."""

        @exit_on_error()
        def inputs(wildcards: Any) -> list[str]:
            job, dag = self.plan.job(rule, wildcards), self.workflow.dag
            self.asked = self.asked or {"", *map(str, [*dag.forcerules, *dag.forcefiles])}
            # Snakemake's own notes on earlier runs must decide nothing.
            dag.ignore_incomplete, self.workflow.dag_settings.rerun_triggers = True, frozenset()
            if self.workflow.remote_exec or (needed := self.plan.needs(job)) is None:
                return []
            dag.forcefiles.update(str(f) for f in job.outputs.values() if f.exists())
            return [str(file) for one in needed for file in one.outputs.values()]

        return inputs

    def command(self, rule: str) -> Callable[[Any], str]:
        @exit_on_error()
        def command(wildcards: Any) -> str:
            call = self.plan.call(job := self.plan.job(rule, wildcards))
            if self.in_conda:  # a job is in the right environment already
                call["arguments"] |= {"python": None, "interpreter": None}
            python = "python" if self.in_conda else sys.executable
            return shlex.join([python, "-P", LAUNCHER, "stage", job.stage, json.dumps(call)])

        return command

    def environment(self, wildcards: Any) -> str:
        detector = self.plan.catalog.extractor(wildcards.extractor).detector
        return "detectron2" if detector == "detectron2" else "showtell"

    @exit_on_error()
    def start(self) -> None:
        self.lock = lock_folder()
        due = {Path(job.output[0]) for job in self.workflow.dag.needrun_jobs() if job.output}
        if not self.workflow.touch:
            self.plan.cache.start_forcing([self.plan.jobs[out] for out in due])
        self.resources.announce_disk(self.plan.jobs.values())

    def succeed(self) -> None:
        self.plan.cache.end_forcing([*self.plan.jobs.values()])
