"""Planning decoding, scores and pages."""

from showtell.errors import ShowtellError
from showtell.metrics.java import find_java
from showtell.planning.jobs import Inputs, Wildcards, asked_by_snakemake, job_settings
from showtell.planning.models import ModelPlan


class ReportPlan:
    def __init__(self, models: ModelPlan) -> None:
        self.models, self.catalog, self.data = models, models.catalog, models.features.data

    def teacher(self, dataset: str) -> str:
        """The data set whose models decode this one."""
        return self.catalog.dataset(dataset).train_on or dataset

    def extractors(self, dataset: str, name: str) -> list[str]:
        teacher = self.teacher(dataset)
        members = self.models.members(name, teacher)
        return [str(self.catalog.model(member, teacher).extractor) for member in members]

    def _decoding(self, w: Wildcards, split: str) -> Inputs:
        teacher, extractors = self.teacher(w.dataset), self.extractors(w.dataset, w.model)
        here, anywhere = (self.catalog.model(w.model, name).decode for name in (w.dataset, ""))
        if here != anywhere and teacher != w.dataset:
            raise ShowtellError(
                f"models.{w.model}.per_dataset.{w.dataset}.decode: that set is decoded by "
                f"models/{teacher}_{w.model} as it is. Put these settings in a model of their "
                f"own, with `base: {w.model}`; it shares the training."
            )
        detections = []
        if rule := self.catalog.model(w.model, teacher).decode.constraints:
            own = f"features/{w.dataset}/{rule.detector}.h5"
            apart = f"work/{w.dataset}/detections/{split}/{rule.detector}.h5"
            detections = [own if rule.detector in extractors else apart]
        return {
            "model": f"models/{teacher}_{w.model}",
            "captions": f"work/{w.dataset}/captions.json",
            "features": [f"features/{w.dataset}/{extractor}.h5" for extractor in extractors],
            "detections": detections,
        }

    @asked_by_snakemake
    def decode_inputs(self, w: Wildcards) -> Inputs:
        return self._decoding(w, w.split)

    @asked_by_snakemake
    def decode_settings(self, w: Wildcards) -> str:
        return job_settings(1, split=w.split)

    @asked_by_snakemake
    def score_inputs(self, w: Wildcards) -> Inputs:
        if not self.data.has_captions(w.dataset):
            raise ShowtellError(
                f"datasets.{w.dataset} has no captions to score against. Its captions are the "
                f"target reports/{w.dataset}_{w.model}/predictions.json."
            )
        teacher, dataset = self.teacher(w.dataset), self.catalog.dataset(w.dataset)
        return {
            "model": f"models/{teacher}_{w.model}",
            "decoded": f"work/{w.dataset}/decoded/{w.model}/{w.get('split', 'test')}.json",
            "captions": f"work/{w.dataset}/captions.json",
            "training_captions": f"work/{teacher}/captions.json",
            "jars": ["work/spice.json"] * ("spice" in dataset.metrics and dataset.language == "en"),
        }

    @asked_by_snakemake
    def score_settings(self, w: Wildcards) -> str:
        read = self.catalog.dataset(w.dataset).only("metrics", "language")
        split = w.get("split", "test")
        # Installing Java completes a report that was made without it.
        return job_settings(
            1, bool(find_java()), dataset=w.dataset, name=w.model, split=split, **read
        )

    @asked_by_snakemake
    def jars_settings(self, w: Wildcards) -> str:
        return job_settings(1, bool(find_java()))

    def _photos(self, dataset: str, names: list[str]) -> list[str]:
        """A page shows photos where there are any, but downloads none for that alone."""
        extractors = [e for name in names for e in self.extractors(dataset, name)]
        extracted = not all(self.catalog.extractor(extractor).imported for extractor in extractors)
        at_hand = extracted or self.catalog.dataset(dataset).images
        return [f"work/{dataset}/photos.json"] * bool(at_hand)

    @asked_by_snakemake
    def page_inputs(self, w: Wildcards) -> Inputs:
        return self._decoding(w, "test") | {"photos": self._photos(w.dataset, [w.model])}

    def _compared(self, dataset: str) -> dict[str, list[str]]:
        """Each model's runs. A seed would change nothing in an ensemble or in given weights."""
        comparison, runs = self.catalog.comparison(dataset), {}
        for name in comparison.models:
            model = self.catalog.model(name, self.teacher(dataset))
            seeds = [] if model.ensemble or model.weights else comparison.seeds
            runs[name] = [f"{name}-seed{seed}" for seed in seeds] or [name]
        return runs

    @asked_by_snakemake
    def compare_inputs(self, w: Wildcards) -> Inputs:
        runs = [run for group in self._compared(w.dataset).values() for run in group]
        return {
            "reports": [f"reports/{w.dataset}_{run}.json" for run in runs],
            "counts": [f"work/{w.dataset}/counts/{run}.npz" for run in runs],
            "decoded": [f"work/{w.dataset}/decoded/{run}/test.json" for run in runs],
            "photos": self._photos(w.dataset, runs),
        }

    @asked_by_snakemake
    def compare_settings(self, w: Wildcards) -> str:
        return job_settings(1, dataset=w.dataset, models=list(self._compared(w.dataset).items()))
