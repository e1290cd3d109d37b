"""How much disk a job will take."""

from showtell.cache.jobs import Job
from showtell.cache.paths import SAVED
from showtell.config.catalog import Catalog
from showtell.planning import data


def gigabytes(catalog: Catalog, job: Job, linked: bool) -> list[tuple[str, float, float]]:
    """At least and at most, by top folder. `linked`: a store can be a hard link into work/."""
    if job.out.exists():
        return []
    if job.rule == "download" and not job.out.with_suffix("").exists():
        source = job.options["source"]
        have = sum(f.stat().st_size for f in job.out.parent.glob(f"*{source.file}*") if f.is_file())
        whole = source.gigabytes * (1 + source.file.endswith(".zip"))  # beside its contents
        return [("downloads", left := max(whole - have / 1e9, 0), left)]
    if job.rule != "store":
        return [("work", 0, float(job.rule == "model"))]
    dataset, own = job.wildcards["dataset"], catalog.extractor(job.wildcards["extractor"])
    images = data.size(catalog, dataset)
    # VGG-19's grid and 50 regions of 2048 both come to 200 kB. Others may be a tenth of this guess.
    rows = images * (2 * 1024 * (own.grid**2 + 1) if own.grid else 200_000) / 1e9
    sure = rows if own.backbone == "vgg19" and not own.grid else rows / 10 * (not own.from_)
    crops = images * 3 * (own.crop.size if own.crop else 224) ** 2 * bool(own.backbone) / 1e9
    begun = any(SAVED.glob(f"*/{dataset}"))
    # Rows lie twice while their store is written.
    work = "work", 0 if begun else 2 * sure + crops * bool(own.crop), 2 * rows + crops
    return [work] if linked else [work, ("features", sure, rows)]
