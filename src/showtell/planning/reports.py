"""The jobs from a model folder to captions, scores and pages."""

from functools import cache
from typing import Any

from showtell.cache.jobs import Job
from showtell.config.catalog import Catalog
from showtell.errors import ShowtellError
from showtell.planning import data, features, models


def training_dataset(catalog: Catalog, dataset: str) -> str:
    """The data set whose models decode this one."""
    return catalog.dataset(dataset).train_on or dataset


def extractors(catalog: Catalog, dataset: str, name: str) -> list[str]:
    home = training_dataset(catalog, dataset)
    return [str(catalog.model(m, home).extractor) for m in models.members(catalog, home, name)]


@cache
def decode(catalog: Catalog, dataset: str, name: str, split: str) -> Job:
    home, read = training_dataset(catalog, dataset), extractors(catalog, dataset, name)
    if home != dataset and catalog.model(name, dataset).decode != catalog.model(name).decode:
        raise ShowtellError(
            f"models.{name}.per_dataset.{dataset}.decode: that set is decoded by "
            f"models/{home}_{name} as it is. Put these settings in a model of their "
            f"own, with `base: {name}`; it shares the training."
        )
    inputs: dict[str, Any] = {
        "trained": models.model(catalog, home, name),
        "captions": data.captions(catalog, dataset),
        "features": [features.store(catalog, dataset, extractor) for extractor in read],
        "detections": None,
    }
    job = Job("decode", "decode", {"dataset": dataset, "model": name, "split": split}, {}, inputs)
    if rule := (own := catalog.model(name, home)).decode.constraints:
        inputs["detections"] = (
            features.store(catalog, dataset, rule.detector)
            if rule.detector in read
            else features.detect(catalog, dataset=dataset, split=split, extractor=rule.detector)
        )
        job.after = models.word_vectors(own)  # for words that are new to it
    return job


@cache
def predictions(catalog: Catalog, dataset: str, name: str) -> Job:
    where, decoded = {"dataset": dataset, "model": name}, decode(catalog, dataset, name, "test")
    return Job("predictions", "score.predictions", where, inputs={"decoded": decoded})


@cache
def spice_jars(catalog: Catalog) -> Job:
    return Job("spice_jars", "fetch.jars", {}, sources={"SPICE": ["java", True]})


@cache
def score(catalog: Catalog, dataset: str, name: str, split: str = "test") -> Job:
    def check() -> None:
        if not data.scan(catalog, dataset).get("captioned", True):
            raise ShowtellError(
                f"datasets.{dataset} has no captions to score against. Its captions are the "
                f"target reports/{dataset}_{name}/predictions.json."
            )

    own, decoded = catalog.dataset(dataset), decode(catalog, dataset, name, split)
    rule, where = "score" if split == "test" else "score_val", {"dataset": dataset, "model": name}
    job = Job(rule, "score", where, own.only("metrics", "language") | {"split": split}, check=check)
    job.inputs = {key: decoded.inputs[key] for key in ("trained", "captions")}
    job.inputs["training_captions"] = data.captions(catalog, training_dataset(catalog, dataset))
    job.inputs["decoded"], job.sources["Java"] = decoded, ["java", False]
    if split == "test":
        job.inputs["predictions"] = predictions(catalog, dataset, name)
    if "spice" in own.metrics and own.language == "en":
        job.after, job.sources["SPICE"] = [spice_jars(catalog)], ["java", True]
    return job


def score_val(catalog: Catalog, dataset: str, name: str) -> Job:
    return score(catalog, dataset, name, "val")


def _shown(catalog: Catalog, dataset: str, names: list[str]) -> dict[str, Any]:
    """A page shows photos where there are any, but downloads none for that alone."""
    read = [catalog.extractor(e) for name in names for e in extractors(catalog, dataset, name)]
    at_hand = catalog.dataset(dataset).images or not all(one.imported for one in read)
    photos = data.photos(catalog, dataset) if at_hand else None
    return {"captions": data.captions(catalog, dataset), "photos": photos}


@cache
def page(catalog: Catalog, dataset: str, name: str) -> Job:
    report = score(catalog, dataset, name)
    inputs = {key: report.inputs[key] for key in ("trained", "decoded")} | {"report": report}
    inputs |= _shown(catalog, dataset, [name])
    more = decode(catalog, dataset, name, "test").outputs | report.outputs
    return Job("page", "page", report.wildcards, inputs=inputs, options=more)


@cache
def compare(catalog: Catalog, dataset: str) -> Job:
    comparison, runs = catalog.comparison(dataset), {}
    for name in comparison.models:
        own = catalog.model(name, training_dataset(catalog, dataset))
        seeds = [] if own.ensemble or own.weights else comparison.seeds  # they would change nothing
        runs[name] = [f"{name}-seed{seed}" for seed in seeds] or [name]
    names = [run for group in runs.values() for run in group]
    inputs = _shown(catalog, dataset, names)
    inputs["reports"] = [score(catalog, dataset, name) for name in names]
    inputs["decoded"] = [decode(catalog, dataset, name, "test") for name in names]
    job = Job("compare", "compare", {"dataset": dataset}, {"models": [*runs.items()]}, inputs)
    job.options["counts"] = [report.outputs["counts"] for report in inputs["reports"]]
    return job
