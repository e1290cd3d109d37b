"""A data set's two lists. They are separate so that editing a caption extracts nothing."""

import logging
from contextlib import suppress
from pathlib import Path

from showtell.cache.digests import photo_digests
from showtell.cache.work import Work
from showtell.config.data import Dataset
from showtell.datasets.manifest import build_manifest, locate_photos, photo_folders
from showtell.datasets.published import KNOWN_BAD
from showtell.errors import ShowtellError, listing, refuse
from showtell.io.download import contents
from showtell.io.files import read_json, write_json
from showtell.vision.inspection import inspect_photos
from showtell.vision.levels import Window
from showtell.vision.near_copies import joined_digests
from showtell.vision.photos import stored_bits
from showtell.vision.picture_keys import picture_key

log = logging.getLogger(__name__)


def captions(dataset: str, settings: Dataset, downloads: list[Path], out: Path) -> None:
    manifest = build_manifest(dataset, settings, contents(downloads))
    manifest.check()
    digests = photo_digests(dataset, manifest.paths)
    if settings.near_copies:
        digests = joined_digests(manifest.paths, digests, dataset)
    manifest.separate(settings, digests)
    manifest.check(splits=True)
    if warnings := manifest.records.warnings:
        log.warning(listing("warning", warnings))
    sizes = ", ".join(f"{count} {split}" for split, count in manifest.sizes().items())
    log.info("%s: %s images; %d left out", dataset, sizes, manifest.left_out)
    write_json(out, manifest.as_json())


def photos(
    work: Work,
    dataset: str,
    settings: Dataset,
    downloads: list[Path],
    threads: int,
    out: Path,
    window: Window | None = None,
) -> None:
    """Read every photo once, so that all the bad ones are named before the long work."""
    manifest = build_manifest(dataset, settings, contents(downloads))
    locate_photos(manifest, settings, contents(downloads))
    manifest.check()
    paths = manifest.paths
    names = manifest.photos
    digests = photo_digests(dataset, paths)
    before = read_json(out) if out.exists() and not work.forced else {}
    listed = {
        name: before[name]
        for name in names
        if name in before and _still_holds(before[name], digests.get(name), paths.get(name), window)
    }
    new = [name for name in names if name not in listed]
    folders = photo_folders(settings, contents(downloads))
    found = inspect_photos(new, paths, folders, threads, window)
    for warning in found.warnings():
        log.warning("warning: %s: %s", dataset, warning)
    for name, facts in found.good.items():
        listed[name] = [facts.key(str(digests[name]), window), paths[name]]
    bad = found.bad
    heading = f"{len(bad)} of {dataset}'s {len(names)} images are missing or broken"
    known = all(Path(name).name in KNOWN_BAD for name in bad)
    if not (settings.skip_bad_images or known) or len(bad) == len(names):
        remedy = f"Mend them, or set datasets.{dataset}.skip_bad_images to true."
        refuse(heading, manifest.with_own_names(bad), remedy)
    elif bad:
        log.warning(listing(f"warning: {heading}, and are skipped", manifest.with_own_names(bad)))
    write_json(out, {name: listed[name] for name in names if name in listed})


def _still_holds(
    listed: list[str], digest: str | None, path: str | None, window: Window | None
) -> bool:
    """A deep photo under its bare digest is read again: that may come from an earlier release."""
    if not (digest and path):
        return False
    if listed == [digest, path]:
        with suppress(ShowtellError):  # such as an extra that is gone
            return stored_bits(Path(path)) <= 8
    return listed == [picture_key(digest, window), path]
