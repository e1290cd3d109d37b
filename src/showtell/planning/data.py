"""The jobs that download a data set and list it."""

from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from showtell.cache.jobs import Job, Source
from showtell.cache.paths import labeller, rule_of
from showtell.config.catalog import Catalog
from showtell.config.data import Dataset
from showtell.datasets.manifest import photo_folders
from showtell.datasets.published import LAYOUTS, find_published
from showtell.errors import ShowtellError, some
from showtell.io.download import contents
from showtell.planning import sources

# The settings that decide what a data set holds.
_SCANNED = (
    "images captions columns encoding splits root layout train_on scenes downloads limit "
    "skip_bad_images keep_together near_copies folds fold"
).split()


@cache
def download(catalog: Catalog, kind: str, owner: str, file: str) -> Job:
    settings = catalog.dataset(owner) if kind == "datasets" else catalog.extractor(owner)
    return Job(
        "download",
        "fetch.archive",
        {"kind": kind, "owner": owner, "file": file},
        options={"source": settings.downloads[file]},  # no setting: a new mirror changes nothing
        fills_folder=True,
    )


@cache
def download_photos(catalog: Catalog, dataset: str) -> Job:
    job = manifest_job(catalog, "download_photos", "fetch.photos", dataset, "names")
    job.fills_folder = True
    return job


@cache
def scenes(catalog: Catalog, dataset: str) -> Job:
    settings = {"count": catalog.dataset(dataset).scenes}
    return Job("scenes", "scenes", {"dataset": dataset}, settings, fills_folder=True)


@cache
def unpack(catalog: Catalog, dataset: str) -> Job:
    files = catalog.dataset(dataset).captions
    return Job(
        "unpack",
        "unpack",
        {"dataset": dataset},
        sources={f"{dataset}: packed photos": Source(some(files, 2), "files", [files])},
        files={"captions": files},
        options={"files": files},
        fills_folder=True,
    )


@cache
def captions(catalog: Catalog, dataset: str) -> Job:
    return manifest_job(catalog, "captions", "manifest.captions", dataset, "captions")


@cache
def photos(catalog: Catalog, dataset: str) -> Job:
    dataset = catalog.unfolded(dataset)
    job = manifest_job(catalog, "photos", "manifest.photos", dataset, "photos")
    if stated := window(catalog, dataset):
        job.settings["window"] = stated
    job.places = _part(catalog, dataset, "places", job.reads)
    job.checks.append(partial(_check_has_photos, catalog, dataset))
    return job


def window(catalog: Catalog, dataset: str) -> tuple[float, float] | None:
    """A test-only set is read as the set that its models learnt from, unless it says otherwise."""
    settings = catalog.dataset(dataset)
    if settings.train_on and not settings.window:
        return catalog.dataset(settings.train_on).window
    return settings.window


def has_photos(catalog: Catalog, dataset: str) -> bool:
    settings = catalog.dataset(dataset)
    return bool(downloads(catalog, dataset, "photos") or settings.images or settings.root)


def is_coco(catalog: Catalog, dataset: str) -> bool:
    """By its layout: as stated, or else as its caption files show."""
    settings = catalog.dataset(dataset)
    if settings.layout:
        return settings.layout == "coco"
    files = settings.captions
    if not files and settings.root and (found := find_published(dataset, [settings.root])):
        files = found.captions
    return any(Path(file).name in layout.captions for file in files for layout in LAYOUTS["coco"])


def language(catalog: Catalog, dataset: str) -> str:
    """As stated, or else as its captions show, once they can be read."""
    stated = catalog.dataset(dataset).language
    if stated == "en":
        with suppress(ShowtellError):  # a set's problems are told by its own jobs
            return scan(catalog, dataset).get("language", stated)
    return stated


def tokenized(catalog: Catalog, dataset: str) -> dict[str, bool]:
    """For a job's settings. It is left out where it is off, so that earlier keys stay."""
    return {"tokenized": True} if catalog.dataset(dataset).tokenized else {}


def _check_has_photos(catalog: Catalog, dataset: str) -> None:
    if not has_photos(catalog, dataset):
        raise ShowtellError(
            f"datasets.{dataset} has no `images:`. Give it some, or use an extractor "
            "that takes features `from:` a file."
        )


def manifest_job(catalog: Catalog, rule: str, stage: str, dataset: str, part: str) -> Job:
    """A job that reads a data set, and depends on its "captions", image "names" or "photos"."""
    settings = catalog.dataset(dataset)
    caption_downloads = downloads(catalog, dataset, "captions")
    photo_downloads = downloads(catalog, dataset, "photos") if part == "photos" else []
    fetched = list(dict.fromkeys(caption_downloads + photo_downloads))
    split_lists = settings.splits.model_dump(exclude_none=True)

    # Paths are no settings, so that data may move.
    keyed = settings.only("layout", "train_on")
    keyed["lists"] = [split for split, path in split_lists.items() if path]
    if part != "captions":
        keyed["skip_bad_images"] = settings.skip_bad_images
    if settings.limit:
        keyed["limit"] = settings.limit
    # The source tells of these too, but not once the downloaded captions have been deleted.
    if settings.fold:
        keyed |= settings.only("folds", "fold")
    if part == "captions" and caption_downloads and settings.keep_together != "auto":
        keyed["keep_together"] = settings.keep_together

    job = Job(rule, stage, {"dataset": dataset}, keyed, {"downloads": fetched})
    job.options["settings"] = settings
    job.checks.append(partial(scan, catalog, dataset))
    job.files = {
        "captions": settings.captions,
        "images": settings.images,
        "root": [settings.root] if settings.root else [],
        "splits": [path for path in split_lists.values() if path],
    }
    job.origins = [Path(path) for path in settings.captions if _is_made_here(catalog, path)]
    job.sources[f"{dataset}: {part}"] = _part(catalog, dataset, part, fetched)

    # That source is gone once the downloads are deleted. The user's files must still be watched.
    if caption_downloads:
        lists = job.files["splits"]
        job.sources[f"{dataset}: splits"] = Source(some(lists, 2), "files", [lists])
    if caption_downloads and part == "photos":
        job.sources |= _photos_beside(dataset, settings, caption_downloads, photo_downloads)
    elif photo_downloads:
        job.sources[f"{dataset}: names"] = _part(catalog, dataset, "names", [])
    return job


def _photos_beside(
    dataset: str, settings: Dataset, caption_downloads: list[Job], photo_downloads: list[Job]
) -> dict[str, Source]:
    """What tells that the user's photos have changed, if the captions are downloaded."""
    if settings.limit and not photo_downloads:  # only the captions say which photos count
        folders = contents([job.out for job in caption_downloads])
        return {f"{dataset}: downloads": Source("the downloads", "present", [folders])}
    folders = photo_folders(settings, [])
    about = f"the photos in {some(folders, 2)}"
    return {f"{dataset}: own photos": Source(about, "photos", [dataset, folders])}


def _part(catalog: Catalog, dataset: str, part: str, fetched: list[Job]) -> Source:
    settings = catalog.dataset(dataset)
    if part in ("photos", "places"):
        about = f"the photos in {some(photo_folders(settings, []), 2) or dataset}"
    else:
        lists = settings.splits.model_dump(exclude_none=True).values()
        about = some([*settings.captions, *lists], 3) or f"the {part} of {dataset}"
    folders = contents([job.out for job in fetched])
    return Source(about, "part", [part, dataset, settings.only(*_SCANNED), folders])


def _is_made_here(catalog: Catalog, path: str) -> bool:
    """Whether a caption file is the predictions of one of this folder's models."""
    rule, wildcards = rule_of(path) or ("", {})
    if rule != "predictions":
        return False
    known = wildcards["dataset"] in catalog.names("datasets")
    return (known and catalog.has_model(wildcards["model"])) or not Path(path).exists()


def labelled_by(catalog: Catalog, dataset: str) -> list[str]:
    """The models that wrote its captions."""
    return [found[1] for found in map(labeller, catalog.dataset(dataset).captions) if found]


@cache
def downloads(catalog: Catalog, dataset: str, holding: str) -> list[Job]:
    """The jobs that bring a data set's "captions" or "photos", unless the user has them."""
    dataset = catalog.unfolded(dataset)
    settings = catalog.dataset(dataset)
    if _is_at_hand(dataset, settings, holding):
        return []
    if settings.scenes:
        return [scenes(catalog, dataset)]
    if holding == "photos" and settings.captions and _has_packed_photos(catalog, dataset):
        return [unpack(catalog, dataset)]
    if holding == "photos" and settings.photo_urls:
        return [download_photos(catalog, dataset)]
    # A rehearsal shares the full set's downloads.
    full = catalog.unlimited(dataset)
    owner = full if catalog.dataset(full).downloads == settings.downloads else dataset
    names = [name for name, file in settings.downloads.items() if file.holds == holding]
    return [download(catalog, "datasets", owner, name) for name in names]


def _is_at_hand(dataset: str, settings: Dataset, holding: str) -> bool:
    if holding == "photos":
        return bool(settings.images or settings.root)
    if settings.captions:
        return True
    return bool(settings.root and find_published(settings.layout or dataset, [settings.root]))


def _has_packed_photos(catalog: Catalog, dataset: str) -> bool:
    try:
        return scan(catalog, dataset).get("packed", False)
    except ShowtellError:  # its jobs tell what is wrong, or a user's rule is yet to write it
        return any(path.endswith(".parquet") for path in catalog.dataset(dataset).captions)


def scan(catalog: Catalog, dataset: str) -> dict[str, Any]:
    """What a data set holds. Empty while its captions are still to be downloaded."""
    settings = catalog.dataset(dataset).only(*_SCANNED)
    folders = contents([job.out for job in downloads(catalog, dataset, "captions")])
    return sources.scan(dataset, settings, folders) or {}


@cache
def size(catalog: Catalog, dataset: str) -> int:
    """About how many images it has."""
    if dataset not in catalog.names("datasets"):
        return 0
    settings = catalog.dataset(dataset)
    found = 0
    with suppress(ShowtellError):  # its jobs tell what is wrong, or a user's rule is yet to run
        found = len(scan(catalog, dataset).get("paths", ()))
    count = found or settings.scenes or settings.size or 10_000
    return min(count, settings.limit or count)


def shards(catalog: Catalog, dataset: str) -> list[str]:
    settings = catalog.dataset(dataset)
    count = settings.shards
    if settings.limit:
        count = min(count, 1 + settings.limit // 1000)
    return [f"{number}-of-{count}" for number in range(1, count + 1)]
