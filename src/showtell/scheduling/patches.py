"""All that showtell changes in Snakemake, or uses of its insides, because there is no public way.

Users' own rules keep Snakemake's behaviour. pyproject.toml bounds the versions that this fits.
"""

import os
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import snakemake_executor_plugin_slurm as slurm
import snakemake_executor_plugin_slurm_jobstep as jobstep
from snakemake.dag import DAG
from snakemake.jobs import Job
from snakemake.persistence import FileBackupMixin, PersistenceBase
from snakemake.scheduling.job_scheduler import JobScheduler

from showtell.cache.paths import rule_of
from showtell.errors import ShowtellError
from showtell.scheduling.command_line import is_ours

Schedule = Callable[[], bool]
TRIGGERS = ("code_changed", "input_changed", "params_changed", "software_stack_changed")


def _original(owner: Any, name: str) -> Any:
    if not hasattr(owner, name):
        raise ShowtellError(
            f"this version of Snakemake has no {owner.__name__}.{name}. "
            "Install showtell again, to get the version that it was tested with."
        )
    return getattr(owner, name)


_BACKUP = _original(FileBackupMixin, "backup_output")
_RESTORE = _original(FileBackupMixin, "restore_output")
_TRIGGERS = {name: _original(PersistenceBase, name) for name in TRIGGERS}
_INCOMPLETE = _original(PersistenceBase, "incomplete")
_RESTART_TIMES = _original(Job, "restart_times")
_SCHEDULE = _original(JobScheduler, "schedule")
_DELETE_SLURM_ENVIRONMENT = _original(slurm, "delete_slurm_environment")
_QUERY_JOB_STATUS = _original(slurm, "query_job_status")
_original(jobstep, "subprocess")
_original(DAG, "needrun")


def apply(
    workflow: Any, run_jobs: Callable[[Schedule], bool], may_retry: Callable[[Any], bool]
) -> None:
    _skip_backups()
    _ignore_snakemakes_notes()
    _choose_retries(may_retry)
    _surround_the_run(run_jobs)
    _keep_slurm_conf()
    _notice_preemption(workflow)


def _skip_backups() -> None:
    """`update()` copies the whole old output, and after a SIGKILL the rerun dies on that copy.

    Our stages replace their outputs atomically, so a failed job needs nothing to go back to.
    """

    def backup(persistence: Any, path: Path) -> None:
        if not rule_of(path):
            _BACKUP(persistence, path)

    def restore(persistence: Any, path: Path) -> bool:
        return path.exists() if rule_of(path) else _RESTORE(persistence, path)

    FileBackupMixin.backup_output = backup
    FileBackupMixin.restore_output = restore


def _ignore_snakemakes_notes() -> None:
    """Records decide whether our jobs are fresh, and what lies in .snakemake/ must not.

    `--rerun-triggers mtime` would also bind users' rules, and `--summary` does not heed it.
    """

    def unless_ours(changed: Callable[..., Any]) -> Callable[..., Any]:
        def trigger(persistence: Any, job: Any, file: Any = None) -> Any:
            return () if is_ours(job.rule) else changed(persistence, job, file)

        return trigger

    async def incomplete(persistence: Any, job: Any) -> list[Any]:
        if not job.is_group() and is_ours(job.rule):
            return []
        return await _INCOMPLETE(persistence, job)

    for name, changed in _TRIGGERS.items():
        setattr(PersistenceBase, name, unless_ours(changed))
    PersistenceBase.incomplete = incomplete


def _choose_retries(may_retry: Callable[[Any], bool]) -> None:
    """`retries` repeats every failure, and refusing one by raising would end the whole run."""

    def restart_times(job: Any) -> int:  # Snakemake reads this once after each failure
        limit = _RESTART_TIMES.fget(job)
        if not is_ours(job.rule):
            return limit
        again = job.attempt <= limit and may_retry(job)
        return limit if again else 0

    Job.restart_times = property(restart_times)


def _surround_the_run(run_jobs: Callable[[Schedule], bool]) -> None:
    """`onstart` and `onsuccess` are ignored in a module, and a user's own would replace ours."""

    def schedule(scheduler: Any) -> bool:
        return run_jobs(partial(_SCHEDULE, scheduler))

    JobScheduler.schedule = schedule


def _keep_slurm_conf() -> None:
    """The plug-in drops every SLURM_ variable before `srun`, and before `sbatch` inside a job."""
    names = ("SLURM_CONF", "SLURM_CONF_SERVER")
    site = {name: os.environ[name] for name in names if name in os.environ}
    if not site:
        return

    def popen(command: str, env: dict[str, str], **options: Any) -> subprocess.Popen[str]:
        return subprocess.Popen(command, env=env | site, **options)

    def delete_environment() -> None:
        _DELETE_SLURM_ENVIRONMENT()
        os.environ.update(site)

    jobstep.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": popen})
    slurm.delete_slurm_environment = delete_environment


def _notice_preemption(workflow: Any) -> None:
    """The plug-in would wait for ever for a pre-empted job to be requeued, which we forbid."""

    async def query(*arguments: Any, **options: Any) -> Any:
        states, seconds = await _QUERY_JOB_STATUS(*arguments, **options)
        if states and workflow.executor_settings.no_requeue:
            states = {id: state.replace("PREEMPTED", "CANCELLED") for id, state in states.items()}
        return states, seconds

    slurm.query_job_status = query


async def would_write(workflow: Any, path: str) -> bool:
    """Whether Snakemake will make this file anew. An input function has no way to ask that."""
    whole = workflow.dag
    part = DAG(
        workflow,
        whole.rules,
        targetfiles={path},
        targetrules=set(),
        forceall=workflow.dag_settings.forceall,
        forcerules=whole.forcerules,
        forcefiles=whole.forcefiles,
        ignore_incomplete=whole.ignore_incomplete,
    )
    await part.init()
    await part.update_checkpoint_dependencies()
    return any(part.needrun(job) for job in part.targetjobs)
