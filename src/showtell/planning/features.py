"""The jobs from photos to a feature store."""

from functools import cache
from typing import Any

from showtell.cache.jobs import Job
from showtell.config.catalog import Catalog
from showtell.io.download import contents
from showtell.planning import data
from showtell.vision.identity import weights_source


@cache
def weights(catalog: Catalog, extractor: str) -> Job:
    own = catalog.extractor(extractor)
    job = Job("weights", "fetch.weights", {"extractor": extractor}, always=True)
    job.settings["settings"] = own.model_copy(update={"python": None})
    job.sources[f"extractor {extractor}"] = ["pretrained", weights_source(own)]
    job.options["interpreter"] = own.python
    return job


@cache
def crop(catalog: Catalog, dataset: str, crop: str, shard: str) -> Job:
    """A crop named `as-NAME` is whatever that extractor's weights prescribe."""
    own = weights(catalog, crop[3:]) if crop.startswith("as-") else None
    stated = None if own else dict(zip(("fit", "size", "resize"), crop.split("-"), strict=False))
    where = {"dataset": dataset, "crop": crop, "shard": shard}
    inputs: dict[str, Any] = {"photos": data.photos(catalog, dataset), "weights": own}
    return Job("crop", "extract.crop", where, {"stated": stated}, inputs)


def _extraction(catalog: Catalog, rule: str, where: dict[str, str], **inputs: Any) -> Job:
    inputs["weights"] = weights(catalog, where["extractor"])
    stage = "extract.grid" if "crops" in inputs else "extract.regions"
    python = catalog.extractor(where["extractor"]).python
    return Job(rule, stage, where, inputs=inputs, options={"python": python})


@cache
def extract_grid(catalog: Catalog, **where: str) -> Job:
    stated = catalog.extractor(where["extractor"]).crop
    name = stated.name if stated else f"as-{where['extractor']}"
    crops = crop(catalog, where["dataset"], name, where["shard"])
    return _extraction(catalog, "extract_grid", where, crops=crops)


@cache
def extract_regions(catalog: Catalog, **where: str) -> Job:
    photos = data.photos(catalog, where["dataset"])
    return _extraction(catalog, "extract_regions", where, photos=photos)


@cache
def detect(catalog: Catalog, **where: str) -> Job:
    photos, captions = (job(catalog, where["dataset"]) for job in (data.photos, data.captions))
    return _extraction(catalog, "detect", where, photos=photos, captions=captions)


@cache
def import_features(catalog: Catalog, dataset: str, extractor: str) -> Job:
    own = catalog.extractor(extractor)
    files = [] if own.from_ else own.downloads
    published = [data.download(catalog, "extractors", extractor, file) for file in files]
    paths = own.from_ or contents([job.out for job in published])
    job = data.manifest_job(catalog, "import_features", "import_features", dataset, "names")
    job.wildcards["extractor"], job.inputs["published"] = extractor, published
    # Its paths are in its key, since ones that lead nowhere would pass for deleted files.
    job.settings["sources"], job.sources[f"extractor {extractor}"] = paths, ["files", paths]
    return job


@cache
def store(catalog: Catalog, dataset: str, extractor: str) -> Job:
    own = catalog.extractor(extractor)
    where = {"dataset": dataset, "extractor": extractor}
    if own.imported:
        receipts = [import_features(catalog, dataset, extractor)]
    else:
        extract = extract_grid if own.backbone else extract_regions
        receipts = [
            extract(catalog, **where, shard=shard) for shard in data.shards(catalog, dataset)
        ]
    return Job("store", "extract.store", where, inputs={"receipts": receipts})
