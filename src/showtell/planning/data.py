"""The jobs that download a data set and list it."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from showtell.cache.jobs import Job
from showtell.cache.paths import labeller, output
from showtell.config.catalog import Catalog
from showtell.datasets.manifest import photo_folders
from showtell.datasets.published import find_published
from showtell.errors import ShowtellError
from showtell.io.download import contents
from showtell.planning import sources


@cache
def download(catalog: Catalog, kind: str, owner: str, file: str) -> Job:
    source = (catalog.dataset if kind == "datasets" else catalog.extractor)(owner).downloads[file]
    where = {"kind": kind, "owner": owner, "file": file}
    # Its address is no setting: a new mirror changes nothing.
    return Job("download", "fetch.archive", where, options={"source": source}, fills_folder=True)


@cache
def download_photos(catalog: Catalog, dataset: str) -> Job:
    job = manifest_job(catalog, "download_photos", "fetch.photos", dataset, "names")
    return replace(job, fills_folder=True)


@cache
def scenes(catalog: Catalog, dataset: str) -> Job:
    settings = {"count": catalog.dataset(dataset).scenes}
    return Job("scenes", "scenes", {"dataset": dataset}, settings, fills_folder=True)


@cache
def unpack(catalog: Catalog, dataset: str) -> Job:
    files = catalog.dataset(dataset).captions
    job = Job("unpack", "unpack", {"dataset": dataset}, options={"files": files}, fills_folder=True)
    job.sources[f"{dataset}: packed photos"] = ["files", files]
    return job


@cache
def downloads(catalog: Catalog, name: str, holding: str) -> list[Job]:
    """Those that bring a data set's captions or photos, unless the user has them."""
    dataset = catalog.dataset(name)
    if holding == "photos":
        at_hand: object = dataset.images or dataset.root
    else:
        layout = dataset.layout or name
        at_hand = dataset.captions or (dataset.root and find_published(layout, [dataset.root]))
    if at_hand:
        return []
    if dataset.scenes:
        return [scenes(catalog, name)]
    if holding == "photos" and dataset.captions and _has_packed_photos(catalog, name):
        return [unpack(catalog, name)]
    if dataset.photo_urls and holding == "photos":
        return [download_photos(catalog, name)]
    wanted = [key for key, file in dataset.downloads.items() if file.holds == holding]
    full = catalog.unlimited(name)
    owner = full if catalog.dataset(full).downloads == dataset.downloads else name
    return [download(catalog, "datasets", owner, key) for key in wanted]


def _has_packed_photos(catalog: Catalog, name: str) -> bool:
    with suppress(ShowtellError):  # a set's problems are told by its own jobs
        return scan(catalog, name).get("packed", False)
    return False


def _scan_arguments(catalog: Catalog, name: str, fetched: list[Job]) -> list[Any]:
    keys = "images captions columns encoding splits root layout train_on scenes downloads limit"
    own = catalog.dataset(name).only(*keys.split(), "skip_bad_images")
    return [name, own, contents([job.out for job in fetched])]


@cache
def scan(catalog: Catalog, name: str) -> dict[str, Any]:
    """Empty while the captions are still to be downloaded."""
    return sources.scan(*_scan_arguments(catalog, name, downloads(catalog, name, "captions"))) or {}


def size(catalog: Catalog, name: str) -> int:
    """About how many images. A set's problems are told by its own jobs, not here."""
    with suppress(ShowtellError):
        own, found = catalog.dataset(name), scan(catalog, name)
        count = len(found.get("paths", ())) or own.scenes or own.size or 10_000
        return min(count, own.limit or count)
    return 1


def shards(catalog: Catalog, name: str) -> list[str]:
    own = catalog.dataset(name)
    count = min(own.shards, 1 + own.limit // 1000) if own.limit else own.shards
    return [f"{n + 1}-of-{count}" for n in range(count)]


def _labelling(catalog: Catalog, name: str) -> list[Job]:
    """The jobs whose predictions are this data set's captions."""
    from showtell.planning.reports import predictions  # the workflow leads back to its start here

    jobs = []
    for path in catalog.dataset(name).captions:
        if (found := labeller(path)) and Path(path) == output(
            "predictions", dataset=found[0], model=found[1]
        ):
            known = found[0] in catalog.names("datasets") and catalog.has_model(found[1])
            try:
                jobs += [predictions(catalog, *found)] if known or not Path(path).exists() else []
            except RecursionError:
                raise ShowtellError(f"datasets.{name}: {path} is made from itself.") from None
    return jobs


def labelled_by(catalog: Catalog, name: str) -> list[str]:
    """The models that wrote its captions."""
    return [found[1] for found in map(labeller, catalog.dataset(name).captions) if found]


def manifest_job(catalog: Catalog, rule: str, stage: str, name: str, part: str) -> Job:
    """A job that builds a data set's manifest, to read its captions, image names or photos."""
    dataset, captions = catalog.dataset(name), downloads(catalog, name, "captions")
    photos = downloads(catalog, name, "photos") if part == "photos" else []
    fetched, lists = [*dict.fromkeys(captions + photos)], dataset.splits.model_dump()
    # Paths are no settings, so that data may move.
    settings = dataset.only("layout", "train_on", *["skip_bad_images"] * (part != "captions"))
    settings |= {"limit": dataset.limit} if dataset.limit else {}
    settings["lists"] = [split for split, path in lists.items() if path]
    job = Job(rule, stage, {"dataset": name}, settings, {"downloads": fetched})
    job.options["settings"], job.check = dataset, lambda: scan(catalog, name)
    job.sources[f"{name}: {part}"] = ["part", part, *_scan_arguments(catalog, name, fetched)]
    job.origins = _labelling(catalog, name)
    # The user's own files must still be watched once the downloads are deleted.
    if captions:
        job.sources[f"{name}: splits"] = ["files", [*filter(None, lists.values())]]
    if captions and part == "photos" and dataset.limit and not photos:  # they say which ones count
        job.sources[f"{name}: downloads"] = ["present", contents([one.out for one in captions])]
    elif captions and part == "photos":
        job.sources[f"{name}: own photos"] = ["photos", name, photo_folders(dataset, [])]
    elif photos:
        job.sources[f"{name}: names"] = ["part", "names", *_scan_arguments(catalog, name, [])]
    return job


@cache
def captions(catalog: Catalog, dataset: str) -> Job:
    return manifest_job(catalog, "captions", "manifest.captions", dataset, "captions")


@cache
def photos(catalog: Catalog, dataset: str) -> Job:
    def check() -> None:
        scan(catalog, dataset)
        if not (downloads(catalog, dataset, "photos") or own.images or own.root):
            raise ShowtellError(
                f"datasets.{dataset} has no `images:`. Give it some, or use an extractor "
                "that takes features `from:` a file."
            )

    own = catalog.dataset(dataset)
    job = manifest_job(catalog, "photos", "manifest.photos", dataset, "photos")
    return replace(job, check=check, always=True)
