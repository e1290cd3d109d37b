"""Crops, features and stores.

A shard puts what is missing on a shelf, and its receipt says where each of its images lies. So a
killed job goes on, and ten new photos cost ten photos.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from showtell.config.data import Crop
from showtell.files import locked, read_json, write_json
from showtell.progress import Progress
from showtell.shelf import Shelf
from showtell.store import Rows
from showtell.streams import batched, prefetched
from showtell.vision.identity import Identity, essence
from showtell.vision.photos import crop_photo, load_photo

if TYPE_CHECKING:
    from showtell.vision.grids import Grid
    from showtell.vision.regions import Detector

log = logging.getLogger(__name__)


def _shard(photos: Path, shard: str) -> dict[str, list[str]]:
    """[digest, path] by name, for a shard such as `2-of-4`. A photo's shard never changes."""
    number, count = map(int, shard.split("-of-"))
    listed = read_json(photos).items()
    return {name: photo for name, photo in listed if int(photo[0], 16) % count == number - 1}


def _prepared(
    prepare: Callable[[Any], Rows], photos: dict[str, list[str]], digests: list[str], threads: int
) -> Iterator[tuple[str, Rows]]:
    paths = {photo[0]: photo[1] for photo in photos.values()}
    return prefetched(
        lambda d: (d, prepare(load_photo(paths[d]))), digests, threads=threads, ahead=8
    )


def _digests(photos: dict[str, list[str]]) -> dict[str, str]:
    return {name: digest for name, (digest, _) in photos.items()}


def crop(
    dataset: str,
    shard: str,
    crop: Crop | None,
    weights: Path | None,
    photos: Path,
    threads: int,
    out: Path,
) -> None:
    if weights:
        crop = Crop(**read_json(weights)["settings"]["crop"])
    assert crop
    mine, shelf = _shard(photos, shard), Shelf(Path("work/saved/crops", dataset, crop.name))
    missing = shelf.missing(_digests(mine).values())
    log.info("cropping %d of %d photos into %s", len(missing), len(mine), shelf.folder)
    crops = _prepared(lambda image: crop_photo(image, crop), mine, missing, threads)
    shelf.add(Progress("cropping", len(missing), "photos").over(crops))
    write_json(out, {"shelf": str(shelf.folder), "digests": _digests(mine)})


def _extract(
    dataset: str,
    identity: Identity,
    digests: dict[str, str],
    inputs: Callable[["Grid | Detector", list[str]], Iterable[tuple[str, Rows]]],
    device: str,
) -> dict[str, Any]:
    shelf = Shelf(Path("work/saved/rows", dataset, f"{identity['name']}.{essence(identity)}"))
    missing = shelf.missing(digests.values())
    log.info("extracting %d of %d photos into %s", len(missing), len(digests), shelf.folder)
    if missing:  # else torch need not even load
        from showtell.devices import claim_device
        from showtell.vision.extractors import open_extractor

        with claim_device(device) as claimed:
            extractor = open_extractor(identity, claimed)
            batches = map(dict, batched(inputs(extractor, missing), extractor.batch))
            rows = (p for b in batches for p in zip(b, extractor([*b.values()]), strict=True))
            shelf.add(Progress(identity["name"], len(missing), "photos").over(rows))
    return {"shelf": str(shelf.folder), "digests": digests, "extractor": identity}


def grid(dataset: str, crops: Path, weights: Path, device: str, out: Path) -> None:
    receipt = read_json(crops)
    shelf, identity = Shelf(Path(receipt["shelf"])), read_json(weights)
    write_json(
        out, _extract(dataset, identity, receipt["digests"], lambda _, m: shelf.take(m), device)
    )


def _detect(
    dataset: str, photos: dict[str, list[str]], weights: Path, device: str, threads: int
) -> dict[str, Any]:
    def inputs(detector: "Grid | Detector", missing: list[str]) -> Iterable[tuple[str, Rows]]:
        return _prepared(detector.prepare, photos, missing, threads)

    return _extract(dataset, read_json(weights), _digests(photos), inputs, device)


def regions(
    dataset: str, shard: str, photos: Path, weights: Path, device: str, threads: int, out: Path
) -> None:
    write_json(out, _detect(dataset, _shard(photos, shard), weights, device, threads))


def detections(
    dataset: str,
    split: str,
    photos: Path,
    captions: Path,
    weights: Path,
    device: str,
    threads: int,
    out: Path,
) -> None:
    """A store of one split alone, for constraints."""
    wanted = {item["name"] for item in read_json(captions)["images"] if item["split"] == split}
    chosen = {name: photo for name, photo in read_json(photos).items() if name in wanted}
    _gather([_detect(f"{dataset}.{split}", chosen, weights, device, threads)], out)


def store(receipts: list[Path], out: Path) -> None:
    _gather([*map(read_json, receipts)], out)


def _gather(receipts: list[dict[str, Any]], out: Path) -> None:
    shelf = Shelf(Path(receipts[0]["shelf"]))
    digests = dict(sorted(pair for receipt in receipts for pair in receipt["digests"].items()))
    with locked(shelf.folder):
        shelf.gather(digests, receipts[0]["extractor"], out)
