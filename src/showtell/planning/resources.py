"""Threads, memory, time and disk for each job, from the size of its data."""

import logging
import math
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from showtell.config.catalog import NAME
from showtell.config.data import Extractor
from showtell.errors import ShowtellError
from showtell.machine import has_gpus, usable_cpus
from showtell.planning.jobs import Wildcards
from showtell.planning.reports import ReportPlan

MAX_MINUTES = 240  # a common limit; longer work is saved, submitted again, and goes on
CLUSTER_THREADS = 4

log = logging.getLogger(__name__)


class Resources:
    def __init__(self, reports: ReportPlan, workflow: Any) -> None:
        self.reports, self.data, self.catalog = reports, reports.data, reports.catalog
        self.workflow = workflow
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

    def _images(self, w: Wildcards) -> float:
        shards = int(w.shard.split("-of-")[1]) if w.get("shard") else 1
        return self.data.size(w.dataset) / shards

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

    def announce_disk(self, targets: Iterable[object]) -> None:
        """Say about how much these targets will add to the working folder."""
        needs: dict[str, float] = {}  # gigabytes, by the path that will hold them
        for target in map(str, targets):
            with suppress(ShowtellError):
                if found := re.search(rf"(?:reports|models)/({NAME})_({NAME})", target):
                    for dataset in {found[1], self.reports.teacher(found[1])}:
                        for extractor in self.reports.extractors(found[1], found[2]):
                            needs |= self._stored(dataset, extractor)
                    needs[f"models/{self.reports.teacher(found[1])}_{found[2]}"] = 1.0
                elif found := re.search(rf"features/({NAME})/({NAME})\.h5", target):
                    needs |= self._stored(found[1], found[2])
        needed = sum(size for path, size in needs.items() if not Path(path).exists())
        if needed:
            free = shutil.disk_usage(".").free / 1e9
            tone = "warning: " if needed > free else ""
            log.warning(
                "%sthese targets need up to about %.0f GB of disk; %.0f GB are free",
                tone,
                math.ceil(needed),
                free,
            )

    def _stored(self, name: str, extractor: str) -> dict[str, float]:
        dataset, settings = self.catalog.dataset(name), self.catalog.extractor(extractor)
        images = self.data.size(name)
        # Archives lie beside their contents, and rows beside the store while it is written.
        needs = {f"features/{name}/{extractor}.h5": 2 * images * _row_bytes(settings) / 1e9}
        for key, file in ({} if settings.from_ else settings.downloads).items():
            needs[f"downloads/extractors/{extractor}/{key}"] = 3 * file.gigabytes
        for key, file in dataset.downloads.items():
            if (
                file.holds == "photos"
                and self.data.receipts(name, "photos")
                and not settings.imported
            ):
                needs[f"downloads/datasets/{name}/{key}"] = 2 * file.gigabytes
        if settings.backbone:
            side, crop = (settings.crop.size, settings.crop.name) if settings.crop else (224, "own")
            needs[f"work/saved/crops/{name}/{crop}"] = images * 3 * side**2 / 1e9
        return needs


def _row_bytes(settings: Extractor) -> int:
    """Of an image: VGG-19's grid and 50 regions of 2048 both come to 200 kB."""
    return 2 * 1024 * (settings.grid**2 + 1) if settings.grid else 200_000
