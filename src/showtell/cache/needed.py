"""Which of the saved work is still needed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from showtell.cache.jobs import Cache, Job
from showtell.cache.paths import SAVED, output
from showtell.cache.records import CLAIMS, Record
from showtell.io.files import DRAFTS, read_json


def saved_work(cache: Cache, jobs: Sequence[Job]) -> Iterator[tuple[Path, str]]:
    """Each saved folder, and whether it is in use by these jobs or by a published result."""
    wanted = {job.key: job for job in jobs}
    results = [*Path().glob(str(output("store", dataset="*", extractor="*")))]
    results += Path().glob(str(output("model", dataset="*", model="*")))
    published = {path: Record.of(path) for path in results}
    keys = {*wanted, *(key for record in published.values() for key in record.upstream)}

    folders = [*SAVED.glob("crops/*/*"), *SAVED.glob("rows/*/*"), *SAVED.glob("runs/*/*/*")]
    files = [file for folder in folders for file in folder.glob(f"{CLAIMS}/*.json")]
    latest, needed = {}, set()
    for file in sorted(files, key=lambda file: file.stat().st_mtime_ns):
        claim, folder = Record(**read_json(file)), file.parents[1]
        latest[claim.key] = folder  # if its sources were edited, it may still serve
        if claim.key in wanted and cache.has_same_sources(claim, wanted[claim.key]):
            needed.add(folder)
    needed |= {folder for key, folder in latest.items() if key in keys}
    # Results from before there were records do not say what they need.
    older = [path for path, record in published.items() if not record.key]
    unknown = {path.parts[1].split("_")[0] for path in older}

    for folder in sorted(folders):
        kind, dataset = folder.relative_to(SAVED).parts[:2]
        unclaimed = not (folder / CLAIMS).exists() and dataset.split(".")[0] in unknown
        finished = kind == "crops" or any((folder / n).exists() for n in ("model", "whole.h5"))
        state = "in use" if folder in needed or unclaimed else "unused"
        yield folder, state if finished else "unfinished"


def leftovers() -> list[Path]:
    """Links that would keep a deleted run's space, and what killed writers have left."""
    links = [*Path().glob("work/*/xe/*"), *Path().glob("work/*/scst/*")]
    dead = [link for link in links if not Path(Record.of(link).claim or "").is_file()]
    tops = map(Path, ("work", "features", "models", "reports", "downloads"))
    return dead + [draft for top in tops for draft in top.rglob(DRAFTS)]
