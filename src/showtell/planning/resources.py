"""Threads, memory, time and disk for each job, from the size of its data."""

import logging
import math
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from showtell.cache.jobs import Job
from showtell.config.catalog import Catalog
from showtell.errors import ShowtellError
from showtell.hardware.machine import has_gpus, usable_cpus
from showtell.planning import data

Wildcards = Any
MAX_MINUTES = 240  # a common limit; longer work is saved, submitted again, and goes on
CLUSTER_THREADS = 4

log = logging.getLogger(__name__)


class Resources:
    def __init__(self, catalog: Catalog, workflow: Any) -> None:
        self.catalog, self.workflow = catalog, workflow
        self.gpu = int(self.catalog.top.device != "cpu")

    def _share(self, threads: int) -> int:
        """Of `--cores`. If that overstates the machine, each job takes more, so that fewer run."""
        if not self.workflow.local_exec or self.workflow.remote_exec:
            return min(threads, CLUSTER_THREADS)
        return math.ceil(threads * max(1, self.workflow.cores / usable_cpus()))

    def light(self, wildcards: Wildcards) -> int:
        return self._share(1)

    def heavy(self, wildcards: Wildcards) -> int:
        return self._share(4 if self.gpu and has_gpus() else 8)

    def _size(self, name: str) -> int:
        """Images. A set's problems are told by its own jobs, not here."""
        with suppress(ShowtellError):
            dataset, found = self.catalog.dataset(name), data.scan(self.catalog, name)
            return len(found.get("paths", ())) or dataset.scenes or dataset.size or 10_000
        return 1

    def _images(self, w: Wildcards) -> float:
        shards = int(w.shard.split("-of-")[1]) if w.get("shard") else 1
        return self._size(w.dataset) / shards

    def memory(self, base: int, per_thousand: float = 0) -> Callable[[Wildcards], int]:
        """Megabytes, for each thousand images."""
        return lambda wildcards: round(base + per_thousand * self._images(wildcards) / 1000)

    def minutes(self, per_thousand: float) -> Callable[[Wildcards, int], int]:
        """A job that is submitted again gets more."""

        def minutes(wildcards: Wildcards, attempt: int) -> int:
            wanted = attempt * (15 + per_thousand * self._images(wildcards) / 1000)
            return min(round(wanted), MAX_MINUTES)

        return minutes

    def scoring_minutes(self, w: Wildcards) -> int:
        """SPICE parses every caption of the split, which is a tenth of a set or all of it."""
        dataset = self.catalog.dataset(w.dataset)
        spice = ("spice" in dataset.metrics) * (15 if dataset.train_on else 1)
        return self.minutes(0.5 + spice)(w, 1)

    def announce_disk(self, jobs: Iterable[Job]) -> None:
        """Say about how much these jobs will add to the working folder."""
        if needed := sum(self._gigabytes(job) for job in jobs if not job.out.exists()):
            free = shutil.disk_usage(".").free / 1e9
            text = f"these targets need up to about {math.ceil(needed)} GB of disk"
            log.warning("%s%s; %.0f GB are free", "warning: " * (needed > free), text, free)

    def _gigabytes(self, job: Job) -> float:
        """Archives lie beside their contents, and rows beside the store while it is written."""
        if job.rule == "download":
            return (2 + (job.wildcards["kind"] == "extractors")) * job.options["source"].gigabytes
        if job.rule != "store":
            return float(job.rule == "model")
        own = self.catalog.extractor(job.wildcards["extractor"])
        # Bytes of an image. VGG-19's grid and 50 regions of 2048 both come to 200 kB.
        rows = 2 * 1024 * (own.grid**2 + 1) if own.grid else 200_000
        crop = 3 * (own.crop.size if own.crop else 224) ** 2 * bool(own.backbone)
        return self._size(job.wildcards["dataset"]) * (2 * rows + crop) / 1e9
