"""Two things that Snakemake's Slurm plug-in (2.8) does, and that would stop a run."""

import os
import subprocess
from types import SimpleNamespace
from typing import Any


def keep_slurm_conf() -> None:
    """It drops every SLURM_ variable before `srun`, and before `sbatch` inside an allocation."""
    site = {k: os.environ[k] for k in ("SLURM_CONF", "SLURM_CONF_SERVER") if k in os.environ}
    if not site:
        return
    import snakemake_executor_plugin_slurm as slurm
    import snakemake_executor_plugin_slurm_jobstep as jobstep

    def popen(command: str, env: dict[str, str], **options: Any) -> subprocess.Popen[str]:
        return subprocess.Popen(command, env=env | site, **options)

    def delete() -> None:
        slurm.utils.delete_slurm_environment()
        os.environ.update(site)

    jobstep.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": popen})
    slurm.delete_slurm_environment = delete


def notice_preemption(workflow: Any) -> None:
    """It would wait for ever for Slurm to requeue a pre-empted job, which our profile forbids."""
    import snakemake_executor_plugin_slurm as slurm

    async def query(*arguments: Any, **options: Any) -> Any:
        states, seconds = await slurm.job_status_query.query_job_status(*arguments, **options)
        if states and workflow.executor_settings.no_requeue:
            states = {id: state.replace("PREEMPTED", "CANCELLED") for id, state in states.items()}
        return states, seconds

    slurm.query_job_status = query
