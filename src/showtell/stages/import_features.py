"""Stream features that a user already has onto a shelf, in bounded memory."""

import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path

from showtell.config.data import Dataset
from showtell.datasets.manifest import build_manifest
from showtell.datasets.names import Finder, clean_name
from showtell.datasets.readings import note_reading
from showtell.download import contents
from showtell.errors import listing, refuse, some
from showtell.files import write_json
from showtell.progress import Progress
from showtell.shelf import Shelf
from showtell.store import Rows
from showtell.vision.imported import checked_rows, feature_files, offers, own_identity

log = logging.getLogger(__name__)


def run(
    dataset: str,
    extractor: str,
    sources: list[str],
    settings: Dataset,
    downloads: list[Path],
    published: list[Path],
    out: Path,
) -> None:
    manifest = build_manifest(dataset, settings, contents(downloads))
    manifest.check()
    note_reading(dataset, "names", manifest)
    sources = sources or contents(published)
    items, files = manifest.items, feature_files(sources)
    finder = Finder(item.name for item in items)
    by_id = {str(item.id): [item.name] for item in items}
    shelf = Shelf(Path("work/saved/rows", dataset, f"{extractor}.imported"))
    shelved = shelf.digests()
    digests: dict[str, str] = {}
    places: dict[str, str] = {}
    damaged: dict[str, str] = {}  # forgiven if an intact repeat turns up
    problems: list[str] = []

    def intact() -> Iterator[tuple[str, Rows]]:
        progress, width = Progress("importing", len(items), "images"), None
        for offer in offers(files):
            found = by_id.get(offer.key) or finder.find(clean_name(offer.key))
            if offer.place.endswith((".npy", ".npz")):  # may be called by an id or by a name
                found = sorted({*found, *finder.find(clean_name(offer.key))})
            if len(found) > 1:
                problems.append(f"{offer.place}: '{offer.key}' could be {some(found, 4)}")
            if len(found) != 1:
                continue
            name = found[0]
            try:
                rows = checked_rows(offer)
                width = width or rows["features"].shape[1]
                if rows["features"].shape[1] != width:
                    raise ValueError(f"{rows['features'].shape[1]} wide, but earlier ones {width}")
            except ValueError as error:
                damaged[name] = f"{offer.place}, image {offer.key}: {error}"
                continue
            content = [f"{width}".encode(), *(values.tobytes() for values in rows.values())]
            digest = hashlib.sha256(b"".join(content)).hexdigest()[:32]
            if name in digests:
                repeat = f"{offer.place}: image {offer.key} was already at {places[name]}"
                if digest != digests[name]:
                    problems.append(f"{repeat}, with other values; keep one of them")
                else:
                    log.warning("warning: %s", repeat)
                continue
            digests[name], places[name] = digest, offer.place
            progress.advance()
            if digest not in shelved:
                yield digest, rows

    shelf.add(intact())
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
    identity = own_identity([path for _, path in files]) or {"name": extractor}
    write_json(out, {"shelf": str(shelf.folder), "digests": digests, "extractor": identity})
