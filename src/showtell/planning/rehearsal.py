"""From a run on a data set's `limit:`, an estimate of the run on all of it."""

import logging
from collections import defaultdict
from pathlib import Path

from showtell.cache.attempts import timing
from showtell.cache.jobs import Job
from showtell.cache.records import Record
from showtell.config.model import epoch_count
from showtell.errors import counted
from showtell.io.files import read_json
from showtell.planning import data
from showtell.planning.plan import TRAINING, Plan
from showtell.planning.sources import forget_scans

log = logging.getLogger(__name__)


def estimate_full_runs(plan: Plan) -> None:
    by_dataset: dict[str, dict[Path, Job]] = defaultdict(dict)
    for last in plan.jobs.values():
        for job in last.upstream:
            if "dataset" in job.wildcards:
                by_dataset[job.wildcards["dataset"]][job.out] = job
    for dataset, jobs in by_dataset.items():
        if not plan.catalog.dataset(dataset).limit or not all(out.exists() for out in jobs):
            continue
        forget_scans()  # its captions may have been downloaded since it was planned
        found = data.scan(plan.catalog, dataset)
        part = found.get("items", 0)
        if part < found.get("whole", 0):
            text = estimate(list(jobs.values()), part, found["whole"], len(found["paths"]) / part)
            log.info("%s is %d of %d images. %s", dataset, part, found["whole"], text)


def estimate(jobs: list[Job], part: int, whole: int, photos_each: float = 1) -> str:
    """A job's loops over images or steps grow with the data. Its start does not."""
    scale = whole / part
    seconds = defaultdict[str, float](float)  # by rule
    unmeasured = set()
    training_lines = []
    least_training = 0.0
    most_training = 0.0
    for job in reversed(jobs):
        taken = timing(job.out)
        loops = taken.get("in_loops", 0)
        start = taken.get("seconds", 0) - loops
        if not loops and (job.rule in TRAINING or "shard" in job.wildcards):
            unmeasured.add(job.rule)
        elif job.rule in TRAINING:
            steps, fewest, most = _full_training(job, scale)
            epoch = steps * loops / taken["items"]
            count = f"{fewest} to {most} epochs" if fewest < most else counted(most, "epoch")
            training_lines.append(f"  {job.rule:16} {in_words(epoch)} an epoch, for {count}")
            least_training += start + fewest * epoch
            most_training += start + most * epoch
        elif "shard" in job.wildcards and job.rule != "generate":
            # By the photo, since the job may have found some of its photos done.
            photos = photos_each * whole / int(job.wildcards["shard"].split("-of-")[1])
            seconds[job.rule] += start + photos * loops / taken["items"]
        else:
            seconds[job.rule] += start + scale * loops

    low = in_words(sum(seconds.values()) + least_training)
    high = in_words(sum(seconds.values()) + most_training)
    total = low if low == high else f"{low} to {high}"
    lines = [
        f"On this hardware, all of them take about {total} of jobs and "
        f"{_gigabytes(jobs, scale):.1f} GB, beside the downloads."
    ]
    lines += [f"  {rule:16} {in_words(value)}" for rule, value in seconds.items() if value >= 60]
    lines += training_lines
    lines += [f"  {rule:16} not counted: its work was found done" for rule in sorted(unmeasured)]
    return "\n".join(lines)


def _full_training(job: Job, scale: float) -> tuple[float, int, int]:
    """On all the data: the steps of an epoch, and the fewest and the most epochs."""
    settings = job.settings["settings"]
    if job.rule == "train":
        settings = settings["train"]
    last = read_json(job.out / "history.json")[-1]
    steps = scale * last["step"] / last["epoch"]
    most = epoch_count(settings.epochs, steps)
    fewest = min(most, settings.patience + 1) if settings.patience else most
    return steps, fewest, most


def _gigabytes(jobs: list[Job], scale: float) -> float:
    # Rows lie twice while their store is written. A run is as large as its network.
    growth = {"crops": scale, "rows": 2 * scale, "runs": 1, "captions": scale}
    claims = [Record.of(job.out).claim for job in jobs]
    total = 0.0
    for folder in {Path(claim).parents[1] for claim in claims if claim}:
        size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        total += growth[folder.parts[2]] * size
    return total / 1e9


def in_words(seconds: float) -> str:
    if seconds > 3 * 86400:
        return f"{seconds / 86400:.1f} days"
    return f"{seconds / 3600:.1f} hours" if seconds > 5400 else f"{seconds / 60:.1f} minutes"
