"""Crops, features and stores.

A shard adds what is missing to a row cache, and its receipt lists its images there. So a killed
job goes on, and ten new photos cost ten photos.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from showtell.cache.costs import note_extraction
from showtell.cache.keys import revised
from showtell.cache.paths import output, saved
from showtell.cache.work import Work
from showtell.config.data import Crop
from showtell.datasets.items import photos_of_all
from showtell.errors import ShowtellError, counted, some
from showtell.io import migrations
from showtell.io.files import read_json, write_json
from showtell.io.progress import Progress
from showtell.io.streams import batched, prefetched
from showtell.metrics.detector_fit import FIRST_PHOTOS, DetectorFit, classes_to_try
from showtell.vision.identity import ExtractorId
from showtell.vision.photos import crop_photo, in_shard, load_listed
from showtell.vision.row_cache import RowCache
from showtell.vision.store import Rows

if TYPE_CHECKING:
    from showtell.vision.grids import Grid
    from showtell.vision.regions import Detector

Photos = dict[str, list[str]]  # [key, path] by name

log = logging.getLogger(__name__)


def _prepared(
    prepare: Callable[[Any], Rows], photos: Photos, digests: list[str], threads: int, ahead: int = 8
) -> Iterator[tuple[str, Rows]]:
    listed = {photo[0]: photo for photo in photos.values()}
    return prefetched(
        lambda d: (d, prepare(load_listed(listed[d]))), digests, threads=threads, ahead=ahead
    )


def _digests(photos: Photos) -> dict[str, str]:
    return {name: digest for name, (digest, _) in photos.items()}


def _announce(task: str, missing: int, photos: int, folder: Path) -> None:
    rest = "; the others are there already, or are copies" if missing < photos else ""
    log.info("%s %d of %d photos into %s%s", task, missing, photos, folder, rest)


def crop(
    work: Work,
    dataset: str,
    shard: str,
    stated: Crop | None,
    weights: Path | None,
    photos: Path,
    threads: int,
    out: Path,
) -> None:
    crop = Crop(**read_json(weights)["settings"]["crop"]) if weights else stated
    assert crop
    folder = work.use(saved("crops", dataset, revised(crop.name, "extract.crop")))
    cache = RowCache(folder, work.forced)
    mine = in_shard(read_json(photos), shard)
    missing = cache.missing(_digests(mine).values())
    _announce("cropping", len(missing), len(mine), cache.folder)
    crops = _prepared(lambda image: crop_photo(image, crop), mine, missing, threads)
    cache.add(Progress("cropping", len(missing), "photos").over(crops))
    write_json(out, {"cache": str(cache.folder), "digests": _digests(mine)})


def _extracted(
    extractor: "Grid | Detector", prepared: Iterable[tuple[str, Rows]]
) -> Iterator[tuple[str, Rows]]:
    for batch in batched(prepared, extractor.batch):
        digests = [digest for digest, _ in batch]
        yield from zip(digests, extractor([pixels for _, pixels in batch]), strict=True)


def _extract(
    work: Work,
    dataset: str,
    weights: Path,
    digests: dict[str, str],
    inputs: Callable[["Grid | Detector", list[str]], Iterable[tuple[str, Rows]]],
    device: str,
) -> dict[str, Any]:
    identity = ExtractorId(**read_json(weights))
    stages = ("extract.crop", "extract.grid") if identity.is_grid else ("extract.regions",)
    folder = saved("rows", dataset, revised(f"{identity.name}.{identity.key}", *stages))
    if not revised("", *stages):  # once a revision is raised, the oldest rows are wrong too
        migrations.adopt_rows(folder, identity.name, identity.weights_key)
    cache = RowCache(work.use(folder), work.forced)
    cache.take_back(output("store", dataset=dataset, extractor=identity.name))
    others = folder.parents[1].glob(f"*/*.{revised(identity.key, *stages)}/*.h5")
    others = (part for part in others if part.parent != folder)
    if shared := cache.borrow(cache.missing(digests.values()), others):
        log.info("the rows of %s were extracted before, and are copied", counted(shared, "photo"))
    missing = cache.missing(digests.values())
    _announce("extracting", len(missing), len(digests), folder)
    if missing:  # else torch need not even load
        from showtell.hardware.devices import claim_device
        from showtell.vision.extractors import open_extractor

        with claim_device(device) as claimed:
            extractor = open_extractor(identity, claimed, weights)
            progress = Progress(identity.name, len(missing), "photos")
            cache.add(progress.over(_extracted(extractor, inputs(extractor, missing))))
            note_extraction(folder, extractor.parameters, progress.seconds, len(missing))
    return {"cache": str(folder), "digests": digests, "extractor": identity.model_dump()}


def grid(work: Work, dataset: str, crops: Path, weights: Path, device: str, out: Path) -> None:
    cache = RowCache(Path(read_json(crops)["cache"]))
    digests = read_json(crops)["digests"]
    write_json(out, _extract(work, dataset, weights, digests, lambda _, m: cache.take(m), device))


def _detect(
    work: Work, dataset: str, weights: Path, photos: Photos, device: str, threads: int
) -> dict[str, Any]:
    def inputs(detector: "Grid | Detector", missing: list[str]) -> Iterable[tuple[str, Rows]]:
        # The next batch loads while a GPU works on this one.
        return _prepared(detector.prepare, photos, missing, threads, max(8, detector.batch))

    return _extract(work, dataset, weights, _digests(photos), inputs, device)


def try_detector(
    work: Work,
    dataset: str,
    extractor: str,
    captions: Path,
    photos: Path,
    weights: Path,
    device: str,
    threads: int,
    out: Path,
) -> None:
    """Refuse a detector that does not see what training captions name. Its rows are kept."""
    listed = read_json(photos)
    fit = DetectorFit(classes_to_try(weights))
    named = fit.choose_photos(read_json(captions)["images"], listed)
    if not fit.can_tell(list(named.values())):
        log.info("%s is not tried: too few training captions name its classes", extractor)
        write_json(out, {"photos": 0})
        return
    for count in (FIRST_PHOTOS, len(named)):
        sample = {name: listed[name] for name in list(named)[:count]}
        receipt = _detect(work, dataset, weights, sample, device, threads)
        by_digest = dict(RowCache(Path(receipt["cache"])).take(receipt["digests"].values()))
        rows = [by_digest[receipt["digests"][name]] for name in sample]
        if fit.beats_chance([named[name] for name in sample], rows):
            log.info("%s sees what the captions of %d photos name", extractor, count)
            write_json(out, {"photos": count})
            return
    seen = Counter(found["classes"][0].decode() for found in rows)
    said = Counter(name for names in named.values() for name in sorted(names))
    raise ShowtellError(
        f"extractors.{extractor}: on {len(named)} training photos of {dataset}, the classes "
        "that it detects fit their captions no better than other photos' captions. "
        f"It mostly sees {some(dict(seen.most_common(3)))}; "
        f"the captions name {some(dict(said.most_common(3)))}.\n"
        "Check its weights, and that the captions belong to these photos. "
        f"To go on with it, set `extractors: {{{extractor}: {{try_first: false}}}}`."
    )


def regions(
    work: Work,
    dataset: str,
    photos: Path,
    weights: Path,
    device: str,
    threads: int,
    out: Path,
    shard: str = "1-of-1",
    split: str = "",
    captions: Path | None = None,
) -> None:
    """Extract a shard's regions. With `captions`, write a store of one split, for constraints."""
    mine = in_shard(read_json(photos), shard)
    if captions:
        images = read_json(captions)["images"]
        names = set(photos_of_all(item["name"] for item in images if item["split"] == split))
        dataset = f"{dataset}.{split}"
        mine = {n: photo for n, photo in mine.items() if n in names}

    receipt = _detect(work, dataset, weights, mine, device, threads)
    if captions:
        _gather([receipt], out)
    else:
        write_json(out, receipt)


def store(receipts: list[Path], out: Path) -> None:
    # Gathering drops other photos' rows, which receipts for another number of shards may list.
    for other in {*receipts[0].parent.glob("[0-9]*-of-*[0-9].json")} - {*receipts}:
        other.unlink()
    _gather([*map(read_json, receipts)], out)


def _gather(receipts: list[dict[str, Any]], out: Path) -> None:
    digests = dict(sorted(pair for receipt in receipts for pair in receipt["digests"].items()))
    cache = Path(receipts[0]["cache"])
    identity = ExtractorId(**receipts[0]["extractor"])
    RowCache(cache).gather(digests, identity, out)
