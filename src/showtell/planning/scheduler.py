"""Snakemake as the scheduler of a plan. It runs what the cache finds stale, and nothing else."""

import json
import shlex
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import snakemake.jobs
import snakemake.logging
from snakemake.persistence import FileBackupMixin as Backups

from showtell.cache.jobs import Job
from showtell.cache.paths import MEMO, output
from showtell.config.catalog import Catalog
from showtell.config.layers import merge, read_settings
from showtell.errors import exit_on_error
from showtell.io.files import LAUNCHER, digest, read_json, write_json
from showtell.io.locks import lock_folder
from showtell.io.progress import log, start_logging
from showtell.planning import checks, slurm
from showtell.planning.plan import Plan
from showtell.planning.rehearsal import estimate_full_runs
from showtell.planning.resources import Resources


def _as_typed(config: Mapping[str, Any], workflow: Any) -> Mapping[str, Any]:
    """Snakemake has read `--configfile` too, but has made false of `no` and 1.1 of `1.10`."""
    given = workflow.config_settings
    merged: dict[str, Any] = {}
    for path in given.configfiles:
        if path.suffix == ".json" or b"__use_yte__" in path.read_bytes():
            return config
        merged = merge(merged, read_settings(path))
    return merge(merged, given.config or {})


def _interrupt(*_: object) -> None:
    """Snakemake would report each job that Ctrl-C has ended as a failure."""
    snakemake.logging.logger.disabled = True
    log.warning("interrupted; the same command goes on from what is saved")
    raise KeyboardInterrupt


class Scheduler:
    """Snakemake would bury a planning error in a traceback; here it ends the run with a message."""

    @exit_on_error()
    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        start_logging()
        self.asked: set[str] = set()  # the command's rules and files, before stale jobs join them
        self.workflow, self.plan = (
            workflow,
            Plan(Catalog.here(_as_typed(config, workflow)), self._is_forced),
        )
        self.resources = Resources(self.plan.catalog, workflow)
        self.in_conda = "CONDA" in (m.name for m in workflow.deployment_settings.deployment_method)
        # Stages replace their outputs atomically, so a failed job needs no copy to go back to.
        Backups.backup_output = Backups.restore_output = lambda _, path: path.exists()
        snakemake.jobs.Job.restart_times = property(self._retries)
        slurm.keep_slurm_conf()
        slurm.notice_preemption(workflow)

    def _is_forced(self, job: Job) -> bool:
        return not self.asked.isdisjoint([job.rule, *map(str, job.outputs.values())])

    def _retries(self, job: Any) -> int:
        """Snakemake reads this once after each failure. A profile's `retries` is the most."""
        left = job.attempt <= job.rule.restart_times and not self.workflow.remote_exec
        again = left and self.resources.retries.allow(Path(job.output[0]), job.resources.runtime)
        return job.rule.restart_times * again

    def inputs(self, rule: str) -> Callable[[Any], list[str]]:
        """A job that is fresh has none, and one that is stale is forced."""

        @exit_on_error()
        def inputs(wildcards: Any) -> list[str]:
            dag = self.workflow.dag
            self.asked = self.asked or {"", *map(str, [*dag.forcerules, *dag.forcefiles])}
            # Snakemake's own notes on earlier runs must decide nothing.
            dag.ignore_incomplete, self.workflow.dag_settings.rerun_triggers = True, frozenset()
            if self.workflow.remote_exec:
                return []
            job = self.plan.job(rule, dict(wildcards))
            if (needed := self.plan.needs(job)) is None:
                return []
            dag.forcefiles.update(str(f) for f in job.outputs.values() if f.exists())
            return [str(file) for one in needed for file in one.outputs.values()]

        return inputs

    def command(self, rule: str) -> Callable[[Any], str]:
        """A cluster's job parses the workflow again, but plans nothing: it finds its command."""

        @exit_on_error()
        def command(wildcards: Any) -> str:
            planned = MEMO / "commands" / f"{digest(str(output(rule, **wildcards)))}.json"
            if self.workflow.remote_exec:
                return read_json(planned)
            call = self.plan.call(job := self.plan.job(rule, dict(wildcards)))
            if self.in_conda:  # a job is in the right environment already
                call["arguments"] |= {"python": None, "interpreter": None}
            python = "python" if self.in_conda else sys.executable
            line = shlex.join([python, "-P", LAUNCHER, "stage", job.stage, json.dumps(call)])
            if not (self.workflow.local_exec or self.workflow.dryrun):
                write_json(planned, line)
            return line

        return command

    def environment(self, wildcards: Any) -> str:
        detector = self.plan.catalog.extractor(wildcards.extractor).detector
        return "detectron2" if detector == "detectron2" else "showtell"

    @exit_on_error()
    def start(self) -> None:
        self.lock = lock_folder()
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            with suppress(ValueError):  # a program may run Snakemake in a thread
                signal.signal(signal.SIGINT, _interrupt)
        outputs = {Path(job.output[0]) for job in self.workflow.dag.needrun_jobs() if job.output}
        if not self.workflow.touch:
            due = [self.plan.jobs[out] for out in outputs]
            elsewhere = self.in_conda or not self.workflow.local_exec
            checks.before_a_run(self.plan, due, elsewhere)
            self.resources.announce_gpus(due)
            self.plan.cache.start_forcing(due)

    def succeed(self) -> None:
        self.plan.cache.end_forcing([*self.plan.jobs.values()])
        estimate_full_runs(self.plan)
