"""A data set's two lists. They are separate so that editing a caption extracts nothing."""

import logging
from pathlib import Path

from showtell.config.data import Dataset
from showtell.datasets.manifest import build_manifest, locate_photos
from showtell.datasets.readings import note_reading
from showtell.download import contents
from showtell.errors import listing, refuse
from showtell.files import read_json, write_json
from showtell.vision.survey import inspect_photos

log = logging.getLogger(__name__)


def captions(dataset: str, settings: Dataset, downloads: list[Path], out: Path) -> None:
    manifest = build_manifest(dataset, settings, contents(downloads))
    manifest.check(splits=True)
    note_reading(dataset, "captions", manifest)
    if warnings := manifest.records.warnings:
        log.warning(listing("warning", warnings))
    log.info("%s: %s images; %d left out", dataset, manifest.sizes(), manifest.left_out)
    items = [
        {"name": i.name, "id": i.id, "split": i.split, "domain": i.domain, "captions": i.captions}
        for i in manifest.items
    ]
    write_json(out, {"images": items, "left_out": manifest.left_out})


def photos(dataset: str, settings: Dataset, downloads: list[Path], threads: int, out: Path) -> None:
    """Read every photo once, so that all the bad ones are named before the long work."""
    manifest = build_manifest(dataset, settings, contents(downloads))
    folders = settings.images or [*filter(None, [settings.root]), *contents(downloads)]
    if not settings.images:
        locate_photos(manifest, folders)
    manifest.check()
    note_reading(dataset, "photos", manifest)
    memory = Path("work/saved/checked", f"{dataset}.json")
    known = read_json(memory) if memory.exists() else {}
    digests, bad = inspect_photos(manifest, folders, known, threads)
    write_json(memory, known)
    heading = f"{len(bad)} of {dataset}'s {len(manifest.items)} images are missing or broken"
    if not (settings.skip_bad_images and digests):
        remedy = f"Mend them, or set datasets.{dataset}.skip_bad_images to true."
        refuse(heading, bad, remedy)
    elif bad:
        log.warning(listing(f"warning: {heading}, and are skipped", bad))
    write_json(out, {name: [digest, manifest.paths[name]] for name, digest in digests.items()})
