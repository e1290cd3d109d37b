"""How much disk a job will take, in gigabytes: at least, and at most."""

from showtell.cache.jobs import Job
from showtell.cache.paths import SAVED
from showtell.config.catalog import Catalog
from showtell.planning import data


def gigabytes(catalog: Catalog, job: Job) -> tuple[float, float]:
    """Archives lie beside their contents, and rows beside the store while it is written."""
    if job.out.exists():
        return 0, 0
    if job.rule == "download":
        source = job.options["source"]
        have = sum(f.stat().st_size for f in job.out.parent.glob(f"*{source.file}*") if f.is_file())
        whole = source.gigabytes * (1 + source.file.endswith(".zip"))
        return (0, 0) if job.out.with_suffix("").exists() else (max(whole - have / 1e9, 0),) * 2
    if job.rule != "store":
        return 0, float(job.rule == "model")
    dataset, own = job.wildcards["dataset"], catalog.extractor(job.wildcards["extractor"])
    # Bytes of an image. VGG-19's grid and 50 regions of 2048 both come to 200 kB.
    rows = 2 * 1024 * (own.grid**2 + 1) if own.grid else 200_000
    crop = 3 * (own.crop.size if own.crop else 224) ** 2 * bool(own.backbone)
    most = data.size(catalog, dataset) * (2 * rows + crop) / 1e9
    begun = own.from_ or any(SAVED.glob(f"*/{dataset}"))
    return 0 if begun else most / 10, most  # a detector keeps 10 to 100 regions
