"""Which of the saved work is still needed."""

from collections.abc import Iterator
from pathlib import Path

from showtell.cache.jobs import Cache, Job
from showtell.cache.paths import SAVED
from showtell.cache.records import CLAIMS, Record
from showtell.io.files import DRAFTS, read_json


def saved_work(cache: Cache, jobs: list[Job], unknown: set[str]) -> Iterator[tuple[Path, str]]:
    """Each saved folder, and whether these jobs, a published result or an `unknown` set use it."""
    results = [*Path().glob("features/*/*.h5"), *Path().glob("models/*_*")]
    published, wanted = [*map(Record.of, results)], {job.key: job for job in jobs}
    folders = [
        f for kind in ("crops", "rows", "captions", "runs/*") for f in SAVED.glob(f"{kind}/*/*")
    ]
    files = [file for folder in folders for file in folder.glob(f"{CLAIMS}/*.json")]
    latest, needed = {}, set()
    for file in sorted(files, key=lambda file: file.stat().st_mtime_ns):
        claim, folder = Record(**read_json(file)), file.parents[1]
        behind = (r for r in published if claim.key in r.upstream)
        if any(claim.sources.items() <= record.sources.items() for record in behind):
            needed.add(folder)
        if claim.key in wanted:
            latest[claim.key] = folder  # even if its sources were edited, it may still serve
            needed |= {folder} if cache.has_same_sources(claim, wanted[claim.key]) else set()
    needed |= {*latest.values()}
    # Results and half-done runs from before there were records do not say what they need.
    older = {p.parts[1].split("_")[0] for p in results if not Record.of(p).key}
    states = SAVED.glob("runs/*/*/*/state.pt")
    older |= {path.parts[3] for path in states if not path.with_name(CLAIMS).exists()}

    for folder in sorted(folders):
        kind, dataset = folder.parts[2], folder.parts[3].split(".")[0]
        unsure = dataset in unknown or (dataset in older and not (folder / CLAIMS).exists())
        finished = kind in ("crops", "captions") or any(
            (folder / n).exists() for n in ("model", "whole.h5")
        )
        state = "in use" if folder in needed or unsure else "unused"
        yield folder, state if finished else "unfinished"


def leftovers() -> list[Path]:
    """Links that would keep a deleted run's space, and what killed writers have left."""
    links = [*Path().glob("work/*/xe/*"), *Path().glob("work/*/scst/*")]
    dead = [link for link in links if not Path(Record.of(link).claim or "").is_file()]
    tops = map(Path, ("work", "features", "models", "reports", "downloads"))
    return dead + [draft for top in tops for draft in top.rglob(DRAFTS)]
