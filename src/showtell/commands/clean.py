"""`showtell clean`: the saved work under work/saved, and which of it nothing uses any more."""

import filecmp
from collections.abc import Iterator
from pathlib import Path

from showtell.config.data import Crop
from showtell.files import digest, file_digest, read_json, remove
from showtell.folder import WEIGHTS
from showtell.planning.plan import claim_folder
from showtell.shelf import WHOLE, Shelf
from showtell.store import Store

SAVED = Path("work/saved")


def clean(delete: bool, unfinished: bool) -> None:
    lock = claim_folder() if delete else None  # no job may be writing what is deleted
    total = 0
    for folder, state in [*_shelves(), *_runs()]:
        size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        unused = state == "unused" or (unfinished and state == "unfinished")
        total += size * unused
        if unused and delete:
            _forget(folder)
            remove(folder)
        print(f"{'deleted' if unused and delete else state:10} {size / 1e6:9.1f} MB  {folder}")
    ending = "were deleted" if delete else "are unused; --delete removes them"
    print(f"{total / 1e6:.1f} MB {ending}")
    if lock:
        lock.release()


def _shelves() -> Iterator[tuple[Path, str]]:
    """Rows are in use while a store holds them, and crops while they feed such rows."""
    rows, crops = set(), set()
    for path in [*Path("features").glob("*/*.h5"), *Path("work").glob("*/detections/*/*.h5")]:
        with Store(path) as store:
            rows.add(digest([store.extractor, store.digests]))
            if crop := store.extractor.get("settings", {}).get("crop"):
                crops.add(SAVED / "crops" / path.parent.name / Crop(**crop).name)
    waiting = set()  # data sets whose extraction has not ended
    for shelf in sorted(SAVED.glob("rows/*/*")):
        parts = {
            part.path.name: digest([part.extractor, part.digests]) for part in Shelf(shelf).parts()
        }
        if parts.keys() - {WHOLE}:
            waiting.add(shelf.parent.name)
            yield shelf, "unfinished"
        else:
            yield shelf, "in use" if parts.get(WHOLE) in rows else "unused"
    for shelf in sorted(SAVED.glob("crops/*/*")):
        idle = "unfinished" if shelf.parent.name in waiting else "unused"
        yield shelf, "in use" if shelf in crops else idle


def _runs() -> Iterator[tuple[Path, str]]:
    """A published model needs its own run, and the cross-entropy run that that began from."""
    needed = {file_digest(path) for path in Path("models").rglob(WEIGHTS)}
    for stage in ("scst", "xe"):
        for run in sorted(SAVED.glob(f"runs/*/{stage}/*")):
            weights = run / "model" / WEIGHTS
            state = "unfinished"
            if weights.exists():
                state = "in use" if file_digest(weights) in needed else "unused"
            if state != "unused" and (run / "inputs.json").exists():
                needed.add(read_json(run / "inputs.json").get("xe"))
            yield run, state


def _forget(saved: Path) -> None:
    """Outputs that point at it would keep its space, or make Snakemake think its work done."""
    if (weights := saved / "model" / WEIGHTS).exists():
        for link in Path("work", saved.parts[-3], saved.parts[-2]).glob(f"*/{WEIGHTS}"):
            if filecmp.cmp(link, weights):
                remove(link.parent)
    for kind in ("crops/*/*", "grids/*/*", "regions/*/*", "imported/*"):
        for receipt in Path("work", saved.parent.name).glob(f"{kind}.json"):
            if read_json(receipt)["shelf"] == str(saved):
                remove(receipt)
