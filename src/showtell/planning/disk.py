"""How much disk a job will take."""

from typing import NamedTuple

from showtell.cache.jobs import Job
from showtell.cache.paths import SAVED
from showtell.config.catalog import Catalog
from showtell.planning import data

USUAL_BYTES = 200_000  # an image's rows: VGG-19's grid, or 50 regions of 2048


class Space(NamedTuple):
    """Gigabytes in one of the working folder's top folders."""

    folder: str
    least: float
    most: float


def space_for(catalog: Catalog, job: Job, linked: bool) -> list[Space]:
    """`linked`: work/ and features/ share a disk, so a store is only a hard link."""
    if job.out.exists():
        return []
    if job.rule == "download" and not job.out.with_suffix("").exists():
        return [_for_download(job)]
    if job.rule == "store":
        return _for_store(catalog, job, linked)
    if job.rule == "model":
        return [Space("work", 0, 1)]
    return []


def _for_download(job: Job) -> Space:
    source = job.options["source"]
    parts = [file for file in job.out.parent.glob(f"*{source.file}*") if file.is_file()]
    arrived = sum(file.stat().st_size for file in parts) / 1e9
    copies = 2 if source.file.endswith(".zip") else 1  # an archive stays beside its contents
    left = max(copies * source.gigabytes - arrived, 0)
    return Space("downloads", left, left)


def _for_store(catalog: Catalog, job: Job, linked: bool) -> list[Space]:
    dataset = job.wildcards["dataset"]
    extractor = catalog.extractor(job.wildcards["extractor"])
    images = data.size(catalog, dataset)

    image_bytes = 2 * 1024 * (extractor.grid**2 + 1) if extractor.grid else USUAL_BYTES
    most_rows = images * image_bytes / 1e9
    if extractor.backbone == "vgg19" and not extractor.grid:
        least_rows = most_rows
    elif extractor.from_:
        least_rows = 0
    else:
        least_rows = most_rows / 10

    side = extractor.crop.size if extractor.crop else 224
    most_crops = images * 3 * side**2 / 1e9 if extractor.backbone else 0
    least_crops = most_crops if extractor.crop else 0

    # Rows lie twice while their store is written.
    begun = any(SAVED.glob(f"*/{dataset}"))
    work = Space("work", 0 if begun else 2 * least_rows + least_crops, 2 * most_rows + most_crops)
    return [work] if linked else [work, Space("features", least_rows, most_rows)]
