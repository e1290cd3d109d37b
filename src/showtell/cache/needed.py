"""Which of the saved work is still needed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from showtell.cache.freshness import Cache
from showtell.cache.jobs import Job
from showtell.cache.paths import SAVED
from showtell.cache.records import CLAIMS, Record
from showtell.io.files import DRAFTS, read_json

State = Literal["in use", "unused", "unfinished"]


def saved_work(cache: Cache, jobs: list[Job], unknown: set[str]) -> Iterator[tuple[Path, State]]:
    """Each saved folder with its state.

    It is in use if one of these jobs or a published result is made from it, or if it belongs to
    an `unknown` data set, whose jobs could not be planned.
    """
    results = [*Path().glob("features/*/*.h5"), *Path().glob("models/*_*")]
    kinds = ("crops", "rows", "captions", "runs/*")
    folders = sorted(folder for kind in kinds for folder in SAVED.glob(f"{kind}/*/*"))
    claims = _claims(folders)
    needed = _behind_results(claims, results) | _behind_jobs(claims, jobs, cache)
    # A ready-made model has no folder in models/, so its published result is its captions.
    captions = [(folder, claim) for folder, claim in claims if folder.parts[2] == "captions"]
    needed |= _behind_results(captions, list(Path().glob("reports/*_*/details/[!.]*.json")))
    unrecorded = _datasets_without_records(results)
    for folder in folders:
        dataset = folder.parts[3].split(".")[0]
        unclaimed = dataset in unrecorded and not (folder / CLAIMS).exists()
        if not _is_finished(folder):
            yield folder, "unfinished"
        elif folder in needed or dataset in unknown or unclaimed:
            yield folder, "in use"
        else:
            yield folder, "unused"


def _claims(folders: list[Path]) -> list[tuple[Path, Record]]:
    """The record of each job that has used one of these folders, oldest first."""
    files = [file for folder in folders for file in folder.glob(f"{CLAIMS}/*.json")]
    files.sort(key=lambda file: file.stat().st_mtime_ns)
    return [(file.parents[1], Record(**read_json(file))) for file in files]


def _behind_results(claims: list[tuple[Path, Record]], results: list[Path]) -> set[Path]:
    records = [Record.of(result) for result in results]
    return {
        folder
        for folder, claim in claims
        for record in records
        if claim.key in record.upstream and claim.sources.items() <= record.sources.items()
    }


def _behind_jobs(claims: list[tuple[Path, Record]], jobs: list[Job], cache: Cache) -> set[Path]:
    by_key = {job.key: job for job in jobs}
    current = set()
    latest = {}  # even if its sources have been edited, a job's latest folder may still serve
    for folder, claim in claims:
        if claim.key in by_key:
            latest[claim.key] = folder
            if not cache.changed_source(claim, by_key[claim.key]):
                current.add(folder)
    return current | set(latest.values())


def _datasets_without_records(results: list[Path]) -> set[str]:
    """Results and stopped runs from before there were records do not say what they need."""
    datasets = {path.parts[1].split("_")[0] for path in results if not Record.of(path).key}
    states = SAVED.glob("runs/*/*/*/state.pt")
    return datasets | {path.parts[3] for path in states if not path.with_name(CLAIMS).exists()}


def _is_finished(folder: Path) -> bool:
    if folder.parts[2] in ("crops", "captions"):
        return True
    return (folder / "model").exists() or (folder / "whole.h5").exists()


def leftovers() -> list[Path]:
    """Links that would keep a deleted run's space, and what killed writers have left."""
    links = [*Path().glob("work/*/xe/*"), *Path().glob("work/*/scst/*")]
    dead = [link for link in links if not Path(Record.of(link).claim or "").is_file()]
    tops = ("work", "features", "models", "reports", "downloads")
    return dead + [draft for top in tops for draft in Path(top).rglob(DRAFTS)]
