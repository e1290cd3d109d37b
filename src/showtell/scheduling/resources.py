"""Threads, GPUs, memory and time for each job, from the size of its data."""

import logging
import math
from contextlib import suppress
from functools import cached_property
from typing import Any

from showtell.cache.jobs import Job
from showtell.config.catalog import Catalog
from showtell.errors import ShowtellError
from showtell.hardware.gpus import listed_gpus
from showtell.hardware.machine import usable_cpus
from showtell.planning import data
from showtell.planning.rules import RULES
from showtell.scheduling.retries import Retries

MAX_MINUTES = 240  # a common limit; longer work is saved, submitted again, and goes on
CLUSTER_THREADS = 4

log = logging.getLogger(__name__)


class Resources:
    """None of this raises: planning tells what is wrong with a job."""

    def __init__(self, catalog: Catalog, workflow: Any) -> None:
        self.retries = Retries()
        self._catalog = catalog
        self._workflow = workflow
        self._on_cluster = not workflow.local_exec or workflow.remote_exec

    @cached_property
    def _local_gpus(self) -> int:
        if self._on_cluster or self._catalog.top.device == "cpu":
            return 0
        return len(listed_gpus())

    def gpus(self, rule: str, processes: int = 1) -> int:
        if not RULES[rule].gpu or self._catalog.top.device == "cpu":
            return 0
        # If this machine has too few, the checks before the run say so.
        return min(processes, self._local_gpus or processes)

    def register_gpus(self) -> None:
        """Snakemake then holds a job back until a GPU is free, and gives its cores to others."""
        if self._local_gpus and "gpu" not in self._workflow.global_resources:
            self._workflow.register_resource("gpu", self._local_gpus)

    def tell_of_waiting(self, due: list[Job]) -> None:
        wanting = sum(self.gpus(job.rule) for job in due)
        if 0 < self._local_gpus < wanting:
            text = "%d jobs need a GPU and this machine has %d, so they wait for a free one"
            log.info(text, wanting, self._local_gpus)

    def threads(self, wanted: int) -> int:
        """If `--cores` overstates the machine, each job takes more of them, so that fewer run."""
        if self._on_cluster:
            return min(wanted, CLUSTER_THREADS)
        cores = self._workflow.resource_settings.cores or 1
        return math.ceil(wanted * max(1, cores / usable_cpus()))

    def many_threads(self, processes: int = 1) -> int:
        return processes * self.threads(4 if self._local_gpus else 8)

    def images(self, wildcards: Any) -> float:
        """About how many a job handles."""
        if self._workflow.remote_exec:  # the job has been given its share already
            return 0
        shards = int(wildcards.shard.split("-of-")[1]) if wildcards.get("shard") else 1
        dataset = wildcards.get("dataset")
        if comparison := wildcards.get("comparison"):
            with suppress(ShowtellError):
                dataset = self._catalog.comparison(comparison).dataset
        return data.size(self._catalog, dataset) / shards if dataset else 0

    def minutes(self, wildcards: Any, attempt: int, base: int, per_1000_images: float) -> int:
        """A job that is submitted again gets more."""
        need = base + per_1000_images * self.images(wildcards) / 1000
        return min(round(attempt * need), MAX_MINUTES)

    def scoring_minutes(self, wildcards: Any, attempt: int) -> int:
        """SPICE parses every caption of the split, which is a tenth of a set or all of it."""
        per_1000_images = 0.5
        with suppress(ShowtellError):
            dataset = self._catalog.dataset(wildcards.dataset)
            if "spice" in dataset.metrics:
                per_1000_images += 15 if dataset.train_on else 1
        return self.minutes(wildcards, attempt, 15, per_1000_images)
