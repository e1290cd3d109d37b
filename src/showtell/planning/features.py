"""The jobs from photos to a feature store."""

from functools import cache

from showtell.cache.jobs import Job, Source
from showtell.config.catalog import Catalog
from showtell.errors import some
from showtell.io.download import contents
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
        settings={"settings": settings.model_copy(update={"python": None})},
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
def extract_regions(catalog: Catalog, dataset: str, extractor: str, shard: str) -> Job:
    return Job(
        "extract_regions",
        "extract.regions",
        {"dataset": dataset, "extractor": extractor, "shard": shard},
        inputs={"photos": data.photos(catalog, dataset), "weights": weights(catalog, extractor)},
        options={"python": catalog.extractor(extractor).python},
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
