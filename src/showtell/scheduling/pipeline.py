"""What the Snakefile holds: a plan, and the link between it and one run of Snakemake."""

import logging
import shlex
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import snakemake.logging

from showtell.cache.calls import Call
from showtell.cache.forcing import end_forcing, start_forcing
from showtell.cache.jobs import Job
from showtell.cache.paths import output
from showtell.config.catalog import Catalog
from showtell.errors import ShowtellError, exit_on_error
from showtell.hardware.machine import usable_cpus
from showtell.io.files import LAUNCHER
from showtell.io.locks import lock_folder
from showtell.io.progress import start_logging
from showtell.planning import checks
from showtell.planning.plan import TRAINING, Plan
from showtell.planning.rehearsal import estimate_full_runs
from showtell.scheduling import patches, stamps
from showtell.scheduling.command_line import ForcedJobs, is_ours, settings_layers
from showtell.scheduling.inputs import Inputs, Listing
from showtell.scheduling.resources import Resources
from showtell.scheduling.users_rules import UsersRules

log = logging.getLogger(__name__)


class Pipeline:
    """Nothing is read before Snakemake asks for a job's inputs, when the workflow is complete."""

    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        start_logging()
        self.workflow = workflow
        self._config = config
        self._lock: object = None
        patches.apply(workflow, self._run_jobs, self._may_retry)

    @cached_property
    @exit_on_error()
    def catalog(self) -> Catalog:
        layers = settings_layers(self._config, self.workflow)
        return Catalog.here(*layers, snakefile=Path(self.workflow.main_snakefile))

    @cached_property
    def resources(self) -> Resources:
        return Resources(self.catalog, self.workflow)

    @cached_property
    def users_rules(self) -> UsersRules:
        return UsersRules(self.workflow, lambda path: self.plan.job_at(path))

    @cached_property
    def plan(self) -> Plan:
        return Plan(self.catalog, ForcedJobs(self.workflow).holds, self.users_rules.will_change)

    @cached_property
    def _inputs(self) -> Inputs:
        if self._starts_jobs:
            # Before anything is planned, since another run would change what planning sees.
            self._lock = lock_folder()
            stamps.remove_all()
            self.resources.register_gpus()
        return Inputs(self.plan, self.users_rules, self.workflow)

    @property
    def _starts_jobs(self) -> bool:
        """False in a dry run, under --dag and the like, and inside a cluster's job."""
        executes = self.workflow.executor_plugin is not None and not self.workflow.dryrun
        return executes and self.workflow.is_main_process

    @property
    def _in_conda(self) -> bool:
        methods = self.workflow.deployment_settings.deployment_method
        return any(method.name == "CONDA" for method in methods)

    @exit_on_error()
    def inputs(self, rule: str, wildcards: Any) -> Listing:
        # A cluster's job parses the workflow again, but it has been planned already.
        if not self.workflow.is_main_process:
            return Listing()
        return self._inputs.of(rule, dict(wildcards))

    @exit_on_error()
    def hand_over(self, rule: str, wildcards: Any) -> str:
        """Leave the job's call for `showtell stage` to read, and say how to start showtell."""
        if self._starts_jobs:
            out = output(rule, **wildcards)
            call = self._inputs.call(out)
            if self._in_conda:  # the job starts in the right environment already
                call.arguments |= {"python": None, "interpreter": None}
            call.write(rule, out)
        python = "python" if self._in_conda else sys.executable
        return shlex.join([python, "-P", LAUNCHER])

    def processes(self, rule: str, wildcards: Any) -> int:
        """How many a job runs. Each needs its own threads, memory and GPU."""
        if rule not in TRAINING:
            return 1
        with suppress(ShowtellError):  # planning tells what is wrong
            if self.workflow.is_main_process:
                return self.plan.job(rule, dict(wildcards)).options["processes"]
            # Slurm's executor asks again inside the job, which has been planned already.
            return Call.read(rule, output(rule, **wildcards)).arguments.get("processes", 1)
        return 1

    def _may_retry(self, job: Any) -> bool:
        if not self.workflow.is_main_process:
            return False
        return self.resources.retries.allow(Path(job.output[0]), job.resources.runtime)

    def _run_jobs(self, schedule: patches.Schedule) -> bool:
        """Snakemake's run of its jobs, with our checks before it and our last words after it."""
        jobs = self.workflow.dag.needrun_jobs()
        outputs = [Path(job.output[0]) for job in jobs if is_ours(job.rule)]
        if not outputs or not self.workflow.is_main_process:
            return schedule()
        with exit_on_error():
            self._refuse_if_nothing_can_run(outputs)
            if not self._starts_jobs or self.workflow.touch:
                return schedule()
            self._start([self.plan.jobs[out] for out in outputs if out not in self._inputs.refused])
        succeeded = schedule()
        if succeeded:
            with exit_on_error():
                end_forcing(list(self.plan.jobs.values()))
                estimate_full_runs(self.plan)
        return succeeded

    def _refuse_if_nothing_can_run(self, outputs: list[Path]) -> None:
        """Under --keep-going, a job that cannot be planned fails by itself, beside the others."""
        errors = [self._inputs.refused[out] for out in outputs if out in self._inputs.refused]
        if errors and (len(errors) == len(outputs) or not self._starts_jobs):
            raise ShowtellError("\n".join(dict.fromkeys(errors)))

    def _start(self, due: list[Job]) -> None:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            with suppress(ValueError):  # a program may run Snakemake in a thread
                signal.signal(signal.SIGINT, _interrupt)
        if self.workflow.local_exec:
            cores = min(self.workflow.resource_settings.cores or 1, usable_cpus())
            for finding in checks.cpu_time(self.plan, due, cores):
                log.info("%s", finding.detail)
        settings = self.workflow.execution_settings
        if not settings.no_hooks:
            elsewhere = self._in_conda or not self.workflow.local_exec
            checks.before_a_run(self.plan, due, elsewhere, settings.keep_going)
        self.resources.tell_of_waiting(due)
        start_forcing([job for job in due if self.plan.cache.is_forced(job)])


def _interrupt(*_: object) -> None:
    """Snakemake would report each job that Ctrl-C has ended as a failure."""
    snakemake.logging.logger.disabled = True
    log.warning("interrupted; the same command goes on from what is saved")
    raise KeyboardInterrupt
