"""Planning downloads and manifests."""

from contextlib import suppress
from typing import Any

from showtell.config.catalog import Catalog
from showtell.datasets.published import find_published
from showtell.errors import ShowtellError
from showtell.planning.jobs import Inputs, Wildcards, asked_by_snakemake, job_settings
from showtell.planning.survey import Survey, survey


class DataPlan:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._surveys: dict[str, Survey] = {}
        self._receipts: dict[tuple[str, str], list[str]] = {}

    def receipts(self, name: str, holding: str) -> list[str]:
        """The downloads that bring a data set's captions or photos, unless the user has them."""
        if (name, holding) not in self._receipts:
            self._receipts[name, holding] = self._find_receipts(name, holding)
        return self._receipts[name, holding]

    def _find_receipts(self, name: str, holding: str) -> list[str]:
        dataset = self.catalog.dataset(name)
        if holding == "photos":
            at_hand: object = dataset.images or dataset.root
        else:
            layout = dataset.layout or name
            at_hand = dataset.captions or (dataset.root and find_published(layout, [dataset.root]))
        if at_hand:
            return []
        if dataset.scenes:
            return [f"work/{name}/scenes.json"]
        if dataset.photo_urls and holding == "photos":
            return [f"downloads/datasets/{name}/each/photos.json"]
        wanted = [key for key, file in dataset.downloads.items() if file.holds == holding]
        return [f"downloads/datasets/{name}/{key}.json" for key in wanted]

    def has_photos_at_hand(self, name: str) -> bool:
        dataset = self.catalog.dataset(name)
        return bool(dataset.images or dataset.root or dataset.scenes)

    def has_captions(self, name: str) -> bool:
        return self.survey(name).captioned

    def source(self, name: str, *more: str) -> dict[str, Any]:
        """The settings that say which images and captions there are."""
        dataset = self.catalog.dataset(name)
        settings = dataset.only("images", "captions", "splits", "root", "train_on", "scenes", *more)
        if dataset.layout not in (None, name):
            settings["layout"] = dataset.layout
        # Only whether it has downloads: a new mirror changes nothing.
        return settings | {"downloads": {key: {} for key in dataset.downloads}}

    def survey(self, name: str) -> Survey:
        if name not in self._surveys:
            local = not self.receipts(name, "captions")
            self._surveys[name] = survey(name, self.catalog.dataset(name), self.source(name), local)
        return self._surveys[name]

    def size(self, name: str) -> int:
        """Images, for sizing resources. A set's problems are told by its manifest, not here."""
        with suppress(ShowtellError):
            dataset = self.catalog.dataset(name)
            return self.survey(name).size or dataset.scenes or dataset.size or 10_000
        return 1

    @asked_by_snakemake
    def download_settings(self, w: Wildcards) -> str:
        owner = self.catalog.dataset if w.kind == "datasets" else self.catalog.extractor
        return job_settings(
            1, source=owner(w.owner).downloads[w.file].only("url", "sha256", "note")
        )

    @asked_by_snakemake
    def scenes_settings(self, w: Wildcards) -> str:
        return job_settings(1, count=self.catalog.dataset(w.dataset).scenes)

    @asked_by_snakemake
    def captions_inputs(self, w: Wildcards) -> Inputs:
        return {"downloads": self.receipts(w.dataset, "captions")}

    @asked_by_snakemake
    def download_photos_settings(self, w: Wildcards) -> str:
        return job_settings(
            1, dataset=w.dataset, settings=self.source(w.dataset, "skip_bad_images")
        )

    @asked_by_snakemake
    def captions_settings(self, w: Wildcards) -> str:
        watched = self.survey(w.dataset).captions
        return job_settings(1, watched, dataset=w.dataset, settings=self.source(w.dataset))

    @asked_by_snakemake
    def photos_inputs(self, w: Wildcards) -> Inputs:
        photos = self.receipts(w.dataset, "photos")
        if not (photos or self.has_photos_at_hand(w.dataset)):
            raise ShowtellError(
                f"datasets.{w.dataset} has no `images:`. Give it some, or use an extractor "
                "that takes features `from:` a file."
            )
        return {"downloads": list(dict.fromkeys(self.receipts(w.dataset, "captions") + photos))}

    @asked_by_snakemake
    def photos_settings(self, w: Wildcards) -> str:
        settings = self.source(w.dataset, "skip_bad_images")
        return job_settings(1, self.survey(w.dataset).photos, dataset=w.dataset, settings=settings)
