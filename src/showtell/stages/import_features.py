"""Stream features that a user already has into a row cache, in bounded memory."""

import logging
from collections.abc import Iterator
from pathlib import Path

from showtell.cache.keys import revised
from showtell.cache.paths import saved
from showtell.cache.work import Work
from showtell.config.data import Dataset
from showtell.datasets.manifest import build_manifest
from showtell.datasets.names import Finder, clean_name
from showtell.errors import listing, refuse, some
from showtell.io.download import contents
from showtell.io.files import write_json
from showtell.io.progress import Progress
from showtell.vision.identity import ExtractorId
from showtell.vision.imported import checked_rows, entries, feature_files, own_identity
from showtell.vision.row_cache import RowCache
from showtell.vision.store import Rows, checksum

log = logging.getLogger(__name__)


def run(
    work: Work,
    dataset: str,
    extractor: str,
    sources: list[str],
    settings: Dataset,
    downloads: list[Path],
    out: Path,
) -> None:
    manifest = build_manifest(dataset, settings, contents(downloads))
    manifest.check()
    files = feature_files(sources)
    finder = Finder(manifest.photos)
    by_id = {str(item.id): [item.name] for item in manifest.items if item.name in finder.names}
    folder = saved("rows", dataset, revised(f"{extractor}.imported", "import_features"))
    cache = RowCache(work.use(folder), work.forced)
    cached = cache.digests()
    digests: dict[str, str] = {}
    places: dict[str, str] = {}
    damaged: dict[str, str] = {}  # forgiven if an intact repeat turns up
    problems: list[str] = []
    repeats: list[str] = []

    def intact() -> Iterator[tuple[str, Rows]]:
        progress = Progress("importing", len(finder.names), "images")
        width = None
        for entry in entries(files):
            found = by_id.get(entry.key) or finder.find(clean_name(entry.key))
            if entry.place.endswith((".npy", ".npz")):  # may be called by an id or by a name
                found = sorted({*found, *finder.find(clean_name(entry.key))})
            if len(found) > 1:
                problems.append(f"{entry.place}: '{entry.key}' could be {some(found, 4)}")
            if len(found) != 1:
                continue
            name = found[0]
            try:
                rows = checked_rows(entry)
                width = width or rows["features"].shape[1]
                if rows["features"].shape[1] != width:
                    raise ValueError(f"{rows['features'].shape[1]} wide, but earlier ones {width}")
            except ValueError as error:
                damaged[name] = f"{entry.place}, image {entry.key}: {error}"
                continue
            digest = checksum(rows)
            if name in digests:
                repeat = f"{entry.place}: image {entry.key} was already at {places[name]}"
                if digest != digests[name]:
                    problems.append(f"{repeat}, with other values; keep one of them")
                else:
                    repeats.append(repeat)
                continue
            digests[name] = digest
            places[name] = entry.place
            progress.advance()
            if digest not in cached:
                yield digest, rows

    cache.add(intact())
    if repeats:
        log.warning(listing("warning", repeats))
    if mended := [line for name, line in damaged.items() if name in digests]:
        log.warning(listing("warning: an intact repeat is used in place of", mended))
    bad = [
        damaged.get(name, f"{name}: has no features in {some(sources)}")
        for name in finder.names
        if name not in digests
    ]
    if settings.skip_bad_images and digests and bad:
        log.warning(listing("warning: these images are skipped", bad))
        bad = []
    remedy = f"Mend them; datasets.{dataset}.skip_bad_images leaves out damaged and missing ones."
    refuse(f"the features of '{extractor}' have problems", problems + bad, remedy)
    identity = own_identity([path for _, path in files]) or ExtractorId(name=extractor)
    write_json(out, {"cache": str(folder), "digests": digests, "extractor": identity.model_dump()})
