"""`showtell clean`: the saved work under work/saved, and which of it nothing needs any more."""

import logging
from pathlib import Path

from showtell.cache.jobs import Job
from showtell.cache.needed import leftovers, saved_work
from showtell.cache.paths import SAVED
from showtell.config.catalog import Catalog
from showtell.errors import ShowtellError
from showtell.io.files import remove
from showtell.io.locks import lock_folder
from showtell.planning import data
from showtell.planning.plan import Plan

log = logging.getLogger(__name__)


def clean(delete: bool, unfinished: bool) -> None:
    lock = lock_folder() if delete else None  # no job may be writing what is deleted
    plan = Plan(Catalog.here())
    jobs, unknown = _configured_jobs(plan)
    unused_bytes = 0
    for folder, state in list(saved_work(plan.cache, jobs, unknown)):
        size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        shown: str = state
        if state == "unused" or (unfinished and state == "unfinished"):
            unused_bytes += size
            if delete:
                remove(folder)
                shown = "deleted"
        print(f"{shown:10} {size / 1e6:9.1f} MB  {folder}")
    ending = "were deleted" if delete else "are unused; --delete removes them"
    print(f"{unused_bytes / 1e6:.1f} MB {ending}")
    if lock:
        for path in leftovers():
            remove(path)
        lock.release()


def _configured_jobs(plan: Plan) -> tuple[list[Job], set[str]]:
    """The jobs on the data sets that have saved work, and the data sets that cannot be read."""
    datasets = {folder.name.split(".")[0] for folder in SAVED.glob("*/*")}
    # A target may name a seed that the settings do not.
    seeded = [*Path().glob("work/*/xe/*-seed*[0-9]"), *Path().glob("work/*/generated/*-seed*[0-9]")]
    seeds = plan.catalog.seeds() | {path.name.rpartition("-seed")[2] for path in seeded}
    jobs: list[Job] = []
    unknown = set()
    for name in datasets.intersection(plan.catalog.names("datasets")):
        try:
            data.scan(plan.catalog, name)
            jobs += plan.configured(name, list(seeds))
        except ShowtellError as error:
            log.warning("warning: all the work on %s is kept, because %s", name, error)
            unknown.add(name)
    return jobs, unknown
