"""The one object that the rules consult."""

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import filelock

from showtell.config.catalog import Catalog
from showtell.errors import ShowtellError, exit_on_error
from showtell.files import LAUNCHER
from showtell.planning.data import DataPlan
from showtell.planning.features import FeaturePlan
from showtell.planning.jobs import Wildcards
from showtell.planning.models import ModelPlan
from showtell.planning.reports import ReportPlan
from showtell.planning.resources import Resources
from showtell.progress import start_logging


def claim_folder() -> filelock.BaseFileLock:
    """Unlike Snakemake's own lock, this one ends with its process, and so needs no `--unlock`."""
    Path(".snakemake").mkdir(exist_ok=True)
    lock = filelock.FileLock(".snakemake/showtell.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise ShowtellError(
            f"another run is working in {Path.cwd()}. Wait for it, or stop it, and try again."
        ) from None
    return lock


class Plan:
    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        start_logging()
        with exit_on_error():
            self.catalog = Catalog.here(config)
        self.workflow = workflow
        methods = workflow.deployment_settings.deployment_method
        in_conda = any(method.name == "CONDA" for method in methods)
        self.data = DataPlan(self.catalog)
        self.features = FeaturePlan(self.data, in_conda)
        self.models = ModelPlan(self.features)
        self.reports = ReportPlan(self.models)
        self.resources = Resources(self.reports, workflow)
        self.stage = shlex.join(["python" if in_conda else sys.executable, "-P", LAUNCHER, "stage"])

    def begin(self) -> None:
        with exit_on_error():
            self.lock = claim_folder()
        self.resources.announce_disk(self.workflow.dag_settings.targets)

    def interpreter(self, wildcards: Wildcards) -> list[str]:
        return [*filter(None, [self.features.extractor(wildcards).python])]

    def detector_environment(self, wildcards: Wildcards) -> str:
        own = self.features.extractor(wildcards).detector == "detectron2"
        return f"../../envs/{'detectron2' if own else 'showtell'}.yaml"
