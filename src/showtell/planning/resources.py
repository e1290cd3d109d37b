"""Threads, GPUs, memory and time for each job, from the size of its data."""

import logging
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

from showtell.cache.jobs import Job
from showtell.cache.paths import output
from showtell.config.catalog import Catalog
from showtell.hardware.gpus import listed_gpus
from showtell.hardware.machine import usable_cpus
from showtell.planning import data
from showtell.planning.retries import Retries

Wildcards = Any
Need = float | tuple[float, float] | Callable[[Wildcards], tuple[float, float]]
GPU_RULES = {"extract_grid", "extract_regions", "detect", "train", "scst", "decode", "generate"}
MAX_MINUTES = 240  # a common limit; longer work is saved, submitted again, and goes on
CLUSTER_THREADS = 4

log = logging.getLogger(__name__)


class Resources:
    """A rule's need is a number, or a pair: a base, and so much more for each thousand images."""

    def __init__(self, catalog: Catalog, workflow: Any) -> None:
        self.catalog, self.workflow, self.retries = catalog, workflow, Retries()

    @cached_property
    def local_gpus(self) -> int:
        here = self.workflow.local_exec and not self.workflow.remote_exec
        return len(listed_gpus()) if here and self.catalog.top.device != "cpu" else 0

    def gpu(self, rule: str) -> int:
        return int(rule in GPU_RULES and self.catalog.top.device != "cpu")

    def announce_gpus(self, due: list[Job]) -> None:
        """Snakemake then holds a job back until a GPU is free, and gives its cores to others."""
        wanting = sum(self.gpu(job.rule) for job in due)
        if self.local_gpus and "gpu" not in self.workflow.global_resources:
            scheduler = self.workflow.scheduler
            scheduler.global_resources["gpu"] = scheduler.resources["gpu"] = self.local_gpus
            if wanting > self.local_gpus:
                text = "%d jobs need a GPU and this machine has %d, so they wait for a free one"
                log.info(text, wanting, self.local_gpus)

    def _share(self, threads: int) -> int:
        """Of `--cores`. If that overstates the machine, each job takes more, so that fewer run."""
        if not self.workflow.local_exec or self.workflow.remote_exec:
            return min(threads, CLUSTER_THREADS)
        return math.ceil(threads * max(1, self.workflow.cores / usable_cpus()))

    def light(self, wildcards: Wildcards) -> int:
        return self._share(1)

    def heavy(self, wildcards: Wildcards) -> int:
        return self._share(4 if self.local_gpus else 8)

    def _amount(self, need: Need, w: Wildcards) -> float:
        need = need(w) if callable(need) else need
        if not isinstance(need, tuple):
            return need
        if self.workflow.remote_exec:  # the job has been given its share already
            return need[0]
        shards = int(w.shard.split("-of-")[1]) if w.get("shard") else 1
        dataset = w.get("dataset") or self.catalog.comparison(w.comparison).dataset
        return need[0] + need[1] * data.size(self.catalog, str(dataset)) / shards / 1000

    def megabytes(self, rule: str, need: Need) -> Callable[[Wildcards], int]:
        return lambda wildcards: round(
            self._amount(need, wildcards) * self.retries.memory[output(rule, **wildcards)]
        )

    def minutes(self, need: Need) -> Callable[[Wildcards, int], int]:
        """A job that is submitted again gets more."""
        return lambda wildcards, attempt: min(
            round(attempt * self._amount(need, wildcards)), MAX_MINUTES
        )

    def scoring_minutes(self, w: Wildcards) -> tuple[float, float]:
        """SPICE parses every caption of the split, which is a tenth of a set or all of it."""
        dataset = self.catalog.dataset(w.dataset)
        return 15, 0.5 + ("spice" in dataset.metrics) * (15 if dataset.train_on else 1)
