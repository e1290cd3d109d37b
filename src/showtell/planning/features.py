"""Planning weights, crops, extraction and stores."""

from showtell.config.data import Extractor
from showtell.errors import ShowtellError
from showtell.planning.data import DataPlan
from showtell.planning.jobs import Inputs, Wildcards, asked_by_snakemake, fingerprint, job_settings


class FeaturePlan:
    def __init__(self, data: DataPlan, in_conda: bool) -> None:
        self.data, self.catalog, self.in_conda = data, data.catalog, in_conda

    def extractor(self, w: Wildcards) -> Extractor:
        settings = self.catalog.extractor(w.extractor)
        # Where Snakemake provides the environments, a job is already in the right one.
        return settings.model_copy(update={"python": None}) if self.in_conda else settings

    @asked_by_snakemake
    def weights_settings(self, w: Wildcards) -> str:
        settings = self.extractor(w)
        watched = fingerprint(settings.weights, settings.backbone)
        return job_settings(1, watched, extractor=w.extractor, settings=settings)

    @asked_by_snakemake
    def crop_inputs(self, w: Wildcards) -> Inputs:
        """A crop named `as-NAME` is whatever that extractor's weights prescribe."""
        own = w.crop.startswith("as-")
        return {"weights": [f"work/weights/{w.crop.removeprefix('as-')}.json"] * own}

    @asked_by_snakemake
    def crop_settings(self, w: Wildcards) -> str:
        stated = dict(zip(("fit", "size", "resize"), w.crop.split("-"), strict=False))
        crop = None if w.crop.startswith("as-") else stated
        return job_settings(1, dataset=w.dataset, shard=w.shard, crop=crop)

    @asked_by_snakemake
    def grid_inputs(self, w: Wildcards) -> Inputs:
        crop = self.extractor(w).crop
        name = crop.name if crop else f"as-{w.extractor}"
        return {"crops": f"work/{w.dataset}/crops/{name}/{w.shard}.json"}

    @asked_by_snakemake
    def grid_settings(self, w: Wildcards) -> str:
        return job_settings(1, dataset=w.dataset)

    @asked_by_snakemake
    def extract_settings(self, w: Wildcards) -> str:
        """The extractor's own settings arrive in the receipt of its weights."""
        return job_settings(1, **{key: value for key, value in w.items() if key != "extractor"})

    @asked_by_snakemake
    def import_inputs(self, w: Wildcards) -> Inputs:
        settings = self.extractor(w)
        files = [] if settings.from_ else settings.downloads
        return {
            "downloads": self.data.receipts(w.dataset, "captions"),
            "published": [f"downloads/extractors/{w.extractor}/{file}.json" for file in files],
        }

    @asked_by_snakemake
    def import_settings(self, w: Wildcards) -> str:
        sources = self.extractor(w).from_
        settings = self.data.source(w.dataset, "skip_bad_images")
        watched = [fingerprint(*sources), self.data.survey(w.dataset).names]
        return job_settings(
            1, watched, dataset=w.dataset, extractor=w.extractor, sources=sources, settings=settings
        )

    @asked_by_snakemake
    def store_inputs(self, w: Wildcards) -> Inputs:
        settings, count = self.extractor(w), self.catalog.dataset(w.dataset).shards
        if settings.imported:
            return {"receipts": [f"work/{w.dataset}/imported/{w.extractor}.json"]}
        folder = f"work/{w.dataset}/{'grids' if settings.backbone else 'regions'}/{w.extractor}"
        return {"receipts": [f"{folder}/{n}-of-{count}.json" for n in range(1, count + 1)]}

    def detector(self, name: str) -> Extractor:
        if not (settings := self.catalog.extractor(name)).detector:
            raise ShowtellError(f"constraints need a detector, which extractors.{name} is not.")
        return settings
