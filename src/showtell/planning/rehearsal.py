"""From a run on a data set's `limit:`, an estimate of the run on all of it."""

import logging
from collections import defaultdict
from pathlib import Path

from showtell.cache.attempts import timing
from showtell.cache.jobs import Job
from showtell.cache.records import Record
from showtell.config.model import epoch_count
from showtell.io.files import read_json
from showtell.planning import data
from showtell.planning.plan import Plan

log = logging.getLogger(__name__)


def estimate_full_runs(plan: Plan) -> None:
    jobs = {one.out: one for job in plan.jobs.values() for one in job.upstream}.values()
    for name in dict.fromkeys(job.wildcards.get("dataset") for job in jobs):
        own = [job for job in jobs if job.wildcards.get("dataset") == name]
        if name and plan.catalog.dataset(name).limit and all(job.out.exists() for job in own):
            data.scan.cache_clear()  # its captions may have been downloaded since
            found = data.scan(plan.catalog, name)
            if found and (whole := found["whole"]) > (part := len(found["paths"])):
                log.info("%s is %d of %d images. %s", name, part, whole, estimate(own, part, whole))


def estimate(jobs: list[Job], part: int, whole: int) -> str:
    """A job's loops over images or steps grow with the data. Its start does not."""
    lines, seconds, least, most = [], defaultdict[str, float](float), 0.0, 0.0
    scale, unmeasured = whole / part, set()
    for job in reversed(jobs):
        taken = timing(job.out)
        loops, start = taken.get("in_loops", 0), taken.get("seconds", 0) - taken.get("in_loops", 0)
        if job.rule in ("train", "scst") and loops:
            settings = job.settings["settings"]
            settings = settings["train"] if job.rule == "train" else settings
            last = read_json(job.out / "history.json")[-1]
            steps = scale * last["step"] / last["epoch"]
            epoch, high = steps * loops / taken["items"], epoch_count(settings.epochs, steps)
            low = min(high, (settings.patience or high) + 1)
            count = f"{low} to {high}" if low < high else high
            lines.append(f"  {job.rule:16} {_time(epoch)} an epoch, for {count} epochs")
            least, most = least + start + low * epoch, most + start + high * epoch
        elif job.rule in ("train", "scst") or ("shard" in job.wildcards and not loops):
            unmeasured.add(job.rule)
        elif (
            "shard" in job.wildcards and job.rule != "generate"
        ):  # it may have found some of its photos done
            photos = whole / int(job.wildcards["shard"].split("-of-")[1])
            seconds[job.rule] += start + photos * loops / taken["items"]
        else:
            seconds[job.rule] += start + scale * loops
    lines = [f"  {rule:16} {_time(s)}" for rule, s in seconds.items() if s >= 60] + lines
    lines += [f"  {rule:16} not counted: its work was found done" for rule in sorted(unmeasured)]
    low_time, high_time = (_time(sum(seconds.values()) + more) for more in (least, most))
    total = low_time if low_time == high_time else f"{low_time} to {high_time}"
    claims = {Path(claim).parents[1] for job in jobs if (claim := Record.of(job.out).claim)}
    # Rows lie twice while their store is written. A run is as large as its network.
    growth = {"crops": scale, "rows": 2 * scale, "runs": 1, "captions": scale}
    size = sum(growth[folder.parts[2]] * _bytes(folder) for folder in claims)
    heading = f"On this hardware, all of them take about {total} of jobs and {size / 1e9:.1f} GB"
    return "\n".join([f"{heading}, beside the downloads.", *lines])


def _bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _time(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds > 5400 else f"{seconds / 60:.1f} minutes"
