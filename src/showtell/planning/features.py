"""The jobs from photos to a feature store."""

from contextlib import suppress
from functools import cache

from showtell.cache.jobs import Job, Source
from showtell.config.catalog import Catalog
from showtell.errors import ShowtellError, some
from showtell.io.download import contents
from showtell.metrics.detector_fit import FEWEST_PHOTOS
from showtell.planning import data
from showtell.vision.identity import class_names_source, weights_source


def read_pretrained(job: Job, label: str, source: str, interpreter: str | None = None) -> Job:
    """Let a job find other people's weights, fetch them if need be, and note where they are."""
    job.sources[label] = Source(source, "pretrained", [source])
    job.places = Source(source, "pretrained_place", [source, interpreter])
    job.files["weights"] = [source]
    return job


@cache
def weights(catalog: Catalog, extractor: str) -> Job:
    settings = catalog.extractor(extractor)
    job = Job(
        "weights",
        "fetch.weights",
        {"extractor": extractor},
        settings={"settings": settings.model_copy(update={"python": None, "try_first": True})},
        options={"interpreter": settings.python},
    )
    read_pretrained(job, f"extractor {extractor}", weights_source(settings), settings.python)
    if names := class_names_source(settings):
        job.sources[f"extractor {extractor}: classes"] = Source(names, "pretrained", [names])
        job.files["weights"].append(names)
    return job


@cache
def crop(catalog: Catalog, dataset: str, crop: str, shard: str) -> Job:
    """`crop` is such as `centre-224-256`, or `as-NAME` for what that extractor's weights ask."""
    job = Job("crop", "extract.crop", {"dataset": dataset, "crop": crop, "shard": shard})
    job.inputs["photos"] = data.photos(catalog, dataset)
    if crop.startswith("as-"):
        job.inputs["weights"] = weights(catalog, crop.removeprefix("as-"))
        job.settings["stated"] = None
    else:
        job.inputs["weights"] = None
        job.settings["stated"] = dict(zip(("fit", "size", "resize"), crop.split("-"), strict=False))
    return job


@cache
def extract_grid(catalog: Catalog, dataset: str, extractor: str, shard: str) -> Job:
    settings = catalog.extractor(extractor)
    crop_name = settings.crop.name if settings.crop else f"as-{extractor}"
    return Job(
        "extract_grid",
        "extract.grid",
        {"dataset": dataset, "extractor": extractor, "shard": shard},
        inputs={
            "crops": crop(catalog, dataset, crop_name, shard),
            "weights": weights(catalog, extractor),
        },
        options={"python": settings.python},
    )


@cache
def try_detector(catalog: Catalog, dataset: str, extractor: str) -> Job:
    return Job(
        "try_detector",
        "extract.try_detector",
        {"dataset": dataset, "extractor": extractor},
        inputs={
            "photos": data.photos(catalog, dataset),
            "captions": data.captions(catalog, dataset),
            "weights": weights(catalog, extractor),
        },
        options={"python": catalog.extractor(extractor).python},
    )


def _trial(catalog: Catalog, dataset: str, extractor: str) -> list[Job]:
    """The job that tries a detector, unless the data set plainly has nothing to try it on."""
    dataset = catalog.unfolded(dataset)
    if not catalog.extractor(extractor).try_first or catalog.dataset(dataset).train_on:
        return []
    with suppress(ShowtellError):  # a set's problems are told by its own jobs
        found = data.scan(catalog, dataset)
        if not found.get("trainable", True) or data.size(catalog, dataset) < FEWEST_PHOTOS:
            return []
    return [try_detector(catalog, dataset, extractor)]


@cache
def extract_regions(catalog: Catalog, dataset: str, extractor: str, shard: str) -> Job:
    return Job(
        "extract_regions",
        "extract.regions",
        {"dataset": dataset, "extractor": extractor, "shard": shard},
        inputs={"photos": data.photos(catalog, dataset), "weights": weights(catalog, extractor)},
        options={"python": catalog.extractor(extractor).python},
        after=_trial(catalog, dataset, extractor),
    )


@cache
def detect(catalog: Catalog, dataset: str, split: str, extractor: str) -> Job:
    return Job(
        "detect",
        "extract.regions",
        {"dataset": dataset, "split": split, "extractor": extractor},
        inputs={
            "photos": data.photos(catalog, dataset),
            "captions": data.captions(catalog, dataset),
            "weights": weights(catalog, extractor),
        },
        options={"python": catalog.extractor(extractor).python},
        after=_trial(catalog, dataset, extractor),
    )


@cache
def import_features(catalog: Catalog, dataset: str, extractor: str) -> Job:
    settings = catalog.extractor(extractor)
    names = [] if settings.from_ else settings.downloads
    published = [data.download(catalog, "extractors", extractor, name) for name in names]
    paths = settings.from_ or contents([job.out for job in published])
    job = data.manifest_job(catalog, "import_features", "import_features", dataset, "names")
    job.wildcards["extractor"] = extractor
    job.inputs["published"] = published
    # The paths are in its key, since ones that lead nowhere would pass for deleted files.
    job.settings["sources"] = paths
    job.sources[f"extractor {extractor}"] = Source(some(paths, 2), "files", [paths])
    job.files["from"] = settings.from_
    return job


@cache
def store(catalog: Catalog, dataset: str, extractor: str) -> Job:
    dataset = catalog.unfolded(dataset)
    settings = catalog.extractor(extractor)
    if settings.imported:
        receipts = [import_features(catalog, dataset, extractor)]
    else:
        extract = extract_grid if settings.backbone else extract_regions
        shards = data.shards(catalog, dataset)
        receipts = [extract(catalog, dataset, extractor, shard) for shard in shards]
    wildcards = {"dataset": dataset, "extractor": extractor}
    return Job("store", "extract.store", wildcards, inputs={"receipts": receipts})
