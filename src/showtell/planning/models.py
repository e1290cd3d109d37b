"""Planning tokens, training and model folders."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from showtell.config.catalog import NAME
from showtell.config.model import Model
from showtell.errors import ShowtellError
from showtell.files import digest
from showtell.folder import CARD, ModelFolder
from showtell.planning.features import FeaturePlan
from showtell.planning.jobs import Inputs, Wildcards, asked_by_snakemake, fingerprint, job_settings


def _tokens_recipe(model: Model) -> str:
    return digest(model.only("text", "init_from"))[:8]


def _xe_settings(model: Model) -> dict[str, Any]:
    return model.only("extractor", "network", "word_vectors", "text", "train", "init_from")


def _xe_recipe(model: Model) -> str:
    return digest(_xe_settings(model))[:8]


def _fit_recipe(model: Model) -> str:
    return digest(model.only("extractor", "weights", "init_from"))[:8]


def _vectors_recipe(model: Model) -> str:
    return digest(model.word_vectors)[:8]


class ModelPlan:
    """Jobs that several models can share are named by a digest of their settings, a recipe."""

    def __init__(self, features: FeaturePlan) -> None:
        self.features, self.catalog = features, features.catalog

    def model(self, w: Wildcards) -> Model:
        return self.catalog.model(w.model, w.dataset)

    def cook(self, w: Wildcards, recipe: Callable[[Model], str]) -> Model:
        """Any model with this job's recipe."""
        datasets = [w.dataset] if w.get("dataset") else self.catalog.names("datasets")
        for dataset in datasets:
            for name in self.catalog.names("models"):
                if recipe(model := self.catalog.model(name, dataset)) == w.recipe:
                    return model
        raise ShowtellError(f"no model in the settings has the recipe {w.recipe} any more.")

    def given(self, path: str | None) -> list[str]:
        """A model folder that the settings name. One of our own is built and kept up to date."""
        if not path:
            return []
        ours = re.fullmatch(rf"models/({NAME})_({NAME})", Path(path).as_posix())
        if (
            ours
            and ours[1] in self.catalog.names("datasets")
            and re.sub(r"-seed\d+$", "", ours[2]) in self.catalog.names("models")
            and (Path("work", ours[1], "captions.json").exists() or not Path(path).exists())
        ):
            return [ours[0]]
        return [str(ModelFolder.open(path).path / CARD)]

    def members(self, name: str, dataset: str, within: tuple[str, ...] = ()) -> list[str]:
        """The single models that make up this one, in the order of its networks."""
        if name in within:
            raise ShowtellError(f"models.{name}: its `ensemble:` leads back to itself.")
        inner = self.catalog.model(name, dataset).ensemble
        return [m for one in inner for m in self.members(one, dataset, (*within, name))] or [name]

    @staticmethod
    def _tokens(dataset: str, model: Model) -> str:
        return f"work/{dataset}/tokens/{_tokens_recipe(model)}.json"

    @staticmethod
    def _xe(dataset: str, model: Model) -> str:
        return f"work/{dataset}/xe/{_xe_recipe(model)}-seed{model.seed}"

    def _data(self, dataset: str, model: Model) -> Inputs:
        features = f"features/{dataset}/{model.extractor}.h5"
        return {"tokens": self._tokens(dataset, model), "features": features}

    def _fit(self, dataset: str, model: Model) -> list[str]:
        """Imported features tell nothing before they are read, and are checked then."""
        extracted = not self.catalog.extractor(str(model.extractor)).imported
        check = f"work/{dataset}/same_features/{_fit_recipe(model)}.json"
        return [check] * bool(extracted and (model.weights or model.init_from))

    @asked_by_snakemake
    def same_features_inputs(self, w: Wildcards) -> Inputs:
        model = self.cook(w, _fit_recipe)
        given = self.given(model.weights or model.init_from)
        return {"given": given, "weights": f"work/weights/{model.extractor}.json"}

    @asked_by_snakemake
    def same_features_settings(self, w: Wildcards) -> str:
        model = self.cook(w, _fit_recipe)
        return job_settings(1, folder=model.weights or model.init_from)

    @asked_by_snakemake
    def vectors_settings(self, w: Wildcards) -> str:
        source = self.cook(w, _vectors_recipe).word_vectors
        return job_settings(1, fingerprint(source), source=source)

    @asked_by_snakemake
    def tokens_inputs(self, w: Wildcards) -> Inputs:
        return {"origin": self.given(self.cook(w, _tokens_recipe).init_from)}

    @asked_by_snakemake
    def tokens_settings(self, w: Wildcards) -> str:
        model, language = self.cook(w, _tokens_recipe), self.catalog.dataset(w.dataset).language
        return job_settings(
            1, dataset=w.dataset, text=model.text, language=language, origin=model.init_from
        )

    @asked_by_snakemake
    def xe_inputs(self, w: Wildcards) -> Inputs:
        model = self.cook(w, _xe_recipe)
        vectors = [f"work/vectors/{_vectors_recipe(model)}.json"] * bool(model.word_vectors)
        return self._data(w.dataset, model) | {
            "vectors": vectors,
            "fit": self._fit(w.dataset, model),
        }

    @asked_by_snakemake
    def xe_settings(self, w: Wildcards) -> str:
        settings = _xe_settings(self.cook(w, _xe_recipe)) | {"seed": int(w.seed)}
        return job_settings(1, dataset=w.dataset, settings=settings)

    @asked_by_snakemake
    def scst_inputs(self, w: Wildcards) -> Inputs:
        return self._data(w.dataset, self.model(w)) | {"origin": self._xe(w.dataset, self.model(w))}

    @asked_by_snakemake
    def scst_settings(self, w: Wildcards) -> str:
        return job_settings(1, dataset=w.dataset, settings=self.model(w).scst)

    @asked_by_snakemake
    def same_words_inputs(self, w: Wildcards) -> Inputs:
        members = [self.catalog.model(m, w.dataset) for m in self.members(w.model, w.dataset)]
        return {
            "sources": [(self.given(m.weights) or [self._tokens(w.dataset, m)])[0] for m in members]
        }

    @asked_by_snakemake
    def same_words_settings(self, w: Wildcards) -> str:
        return job_settings(1, members=self.members(w.model, w.dataset))

    @asked_by_snakemake
    def model_inputs(self, w: Wildcards) -> Inputs:
        model = self.model(w)
        inputs: Inputs = {"sources": [], "detector": []}
        if constraints := model.decode.constraints:
            self.features.detector(constraints.detector)
            inputs["detector"] = [f"work/weights/{constraints.detector}.json"]
        if model.ensemble:
            inputs["fit"] = f"work/{w.dataset}/same_words/{w.model}.json"
            inputs["sources"] = [f"models/{w.dataset}_{member}" for member in model.ensemble]
        elif model.weights:
            inputs |= {"given": self.given(model.weights), "fit": self._fit(w.dataset, model)}
        elif teacher := self.catalog.dataset(w.dataset).train_on:
            raise ShowtellError(
                f"{w.dataset} is only decoded; its model is models/{teacher}_{w.model}."
            )
        elif model.scst.epochs:
            inputs["sources"] = [f"work/{w.dataset}/scst/{w.model}"]
        else:
            inputs["sources"] = [self._xe(w.dataset, model)]
        return inputs

    @asked_by_snakemake
    def model_settings(self, w: Wildcards) -> str:
        model = self.model(w)
        stated = model.decode.model_dump(mode="json", exclude_unset=True)
        return job_settings(1, decode=stated, ensemble=model.ensemble, given=model.weights)
