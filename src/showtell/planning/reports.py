"""The jobs from a model folder to captions, scores and pages."""

from functools import cache, partial
from pathlib import Path
from typing import Any

from showtell.cache.jobs import Job
from showtell.config.catalog import Catalog
from showtell.config.choices import ENGLISH_ONLY, WITHOUT_REFERENCES
from showtell.config.comparison import spelled
from showtell.datasets import groups
from showtell.errors import ShowtellError, some
from showtell.io.files import check_size
from showtell.planning import data, features, models


def training_dataset(catalog: Catalog, dataset: str) -> str:
    """The data set whose models decode this one."""
    return catalog.dataset(dataset).train_on or dataset


def extractors(catalog: Catalog, dataset: str, name: str) -> list[str]:
    home = training_dataset(catalog, dataset)
    members = (catalog.model(m, home) for m in models.members(catalog, home, name))
    return [member.extractor for member in members if member.extractor]


def _checkpoint(source: str, **settings: Any) -> Job:
    job = Job("checkpoint", "fetch.checkpoint", {}, {"source": source} | settings, always=True)
    job.sources[f"checkpoint {source}"] = ["pretrained", source]
    return job


@cache
def generate(catalog: Catalog, dataset: str, name: str, split: str, shard: str) -> Job:
    own = catalog.model(name, dataset)
    inputs: dict[str, Any] = {
        "captions": data.captions(catalog, dataset),
        "photos": data.photos(catalog, dataset),
    }
    inputs["checkpoint"] = _checkpoint(str(own.pretrained), judges=False)
    where = {"dataset": dataset, "model": name, "split": split, "shard": shard}
    return Job("generate", "generate.shard", where, {"settings": own.ready_made}, inputs)


def _untrained(catalog: Catalog, dataset: str, name: str, split: str) -> Job:
    """Its captions end in the same files as a network's."""
    own, where = catalog.model(name, dataset), {"dataset": dataset, "model": name, "split": split}
    if own.predictions:
        job = Job("outside", "outside.read", where, {"file": own.predictions})
        job.inputs["captions"] = data.captions(catalog, dataset)
        job.sources[f"predictions {own.predictions}"] = ["files", [own.predictions]]
        job.check = partial(check_size, Path(own.predictions).expanduser())
        return Job("decode", "outside", where, inputs=job.inputs | {"read": job})
    if own.pretrained:
        shards = [generate(catalog, dataset, name, split, s) for s in data.shards(catalog, dataset)]
        return Job(
            "decode",
            "generate.gather",
            where,
            shards[0].settings,
            shards[0].inputs | {"shards": shards},
        )
    inputs: dict[str, Any] = {
        "neighbours": models.neighbours(catalog, training_dataset(catalog, dataset), name),
        "captions": data.captions(catalog, dataset),
        "features": features.store(catalog, dataset, str(own.extractor)),
    }
    return Job("decode", "nearest", where, {"count": own.nearest}, inputs)


@cache
def decode(catalog: Catalog, dataset: str, name: str, split: str) -> Job:
    if not catalog.model(name, dataset).has_folder:
        return _untrained(catalog, dataset, name, split)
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
    members = (catalog.model(member, home) for member in models.members(catalog, home, name))
    return models.with_networks(job, *members)


@cache
def predictions(catalog: Catalog, dataset: str, name: str) -> Job:
    where, decoded = {"dataset": dataset, "model": name}, decode(catalog, dataset, name, "test")
    return Job("predictions", "score.predictions", where, inputs={"decoded": decoded})


@cache
def spice_jars(catalog: Catalog) -> Job:
    return Job("spice_jars", "fetch.jars", {}, sources={"SPICE": ["java", True]})


@cache
def evidence(catalog: Catalog, dataset: str, split: str) -> Job:
    own = catalog.dataset(dataset)
    job = Job("evidence", "preflight.evidence", {"dataset": dataset, "split": split})
    job.inputs["captions"] = data.captions(catalog, dataset)
    if "clipscore" in own.metrics:
        job.inputs["judge"] = _checkpoint(own.judge, judges=True)
    if "chair" in own.metrics:
        job.settings["objects"], job.sources[f"{dataset}: objects"] = (
            own.objects,
            ["files", own.objects],
        )
    if own.groups:
        fetched = data.downloads(catalog, dataset, "captions") * (not groups.is_file(own.groups))
        files = [own.groups] if groups.is_file(own.groups) else own.captions or [own.root or ""]
        job.settings["groups"], job.sources[f"{dataset}: groups"] = own.groups, ["texts", files]
        job.inputs["downloads"], job.options["settings"] = fetched, own
    return job


@cache
def score(catalog: Catalog, dataset: str, name: str, split: str = "test") -> Job:
    def check() -> None:
        if ENGLISH_ONLY.issuperset(own.metrics) and own.metrics and own.language != "en":
            raise ShowtellError(
                f"datasets.{dataset}.metrics: {some(own.metrics)} can score only English, and the "
                f"language is {own.language}. Add one of bleu, rouge and cider."
            )
        captioned = data.scan(catalog, dataset).get("captioned", True)
        if not (captioned or WITHOUT_REFERENCES.issuperset(own.metrics)):
            raise ShowtellError(
                f"datasets.{dataset} has no captions to score against. Its captions are the "
                f"target reports/{dataset}_{name}/predictions.json; "
                "`metrics: [clipscore]` needs none."
            )

    own, decoded = catalog.dataset(dataset), decode(catalog, dataset, name, split)
    rule, where = "score" if split == "test" else "score_val", {"dataset": dataset, "model": name}
    job = Job(rule, "score", where, own.only("metrics", "language") | {"split": split}, check=check)
    home = training_dataset(catalog, dataset)
    job.inputs = {key: decoded.inputs.get(key) for key in ("trained", "captions")}
    if catalog.model(name, dataset).untrained in (None, "nearest"):
        job.inputs["training_captions"] = data.captions(catalog, home)
    if labellers := data.labelled_by(catalog, dataset):
        job.settings["references_by"] = labellers
    if catalog.model(name, dataset).nearest and (labellers := data.labelled_by(catalog, home)):
        job.settings["training_by"] = labellers
    if WITHOUT_REFERENCES.intersection(own.metrics) or own.groups:
        job.inputs["evidence"] = evidence(catalog, dataset, split)
        job.inputs["photos"] = data.photos(catalog, dataset) if "clipscore" in own.metrics else None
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
    own = catalog.dataset(dataset)
    extracted = any(not one.imported for one in read)
    at_hand = own.images or extracted or any(catalog.model(n, dataset).pretrained for n in names)
    photos = data.photos(catalog, dataset) if at_hand else None
    return {"captions": data.captions(catalog, dataset), "photos": photos}


@cache
def _rows(catalog: Catalog, comparison: str) -> list[dict[str, Any]]:
    """For each point of each model, its runs with their seeds."""
    wanted, rows = catalog.comparison(comparison), []
    home = training_dataset(catalog, str(wanted.dataset))
    for model in dict.fromkeys(wanted.models):
        for name, point in wanted.points(model, catalog.model(model)).items():
            own = catalog.model(name, home)
            seeded = own.reads("train") or own.temperature  # else seeds would change nothing
            runs = [(f"{name}-seed{seed}", seed) for seed in dict.fromkeys(wanted.seeds) if seeded]
            runs = runs or [(name, own.seed if seeded else None)]  # type: ignore[list-item]
            rows.append({"model": model, "name": name, "varied": spelled(point), "runs": runs})
    return rows


@cache
def page(catalog: Catalog, dataset: str, name: str) -> Job:
    report = score(catalog, dataset, name)
    inputs = {key: report.inputs[key] for key in ("trained", "decoded")} | {"report": report}
    inputs |= _shown(catalog, dataset, [name])
    more = decode(catalog, dataset, name, "test").outputs | report.outputs
    settings = catalog.dataset(dataset).only("language")
    settings["comparisons"] = [
        other
        for other in catalog.names("compare")
        if catalog.comparison(other).only("dataset", "split")
        == {"dataset": dataset, "split": "test"}
        and any(name in dict(row["runs"]) for row in _rows(catalog, other))
    ]
    return Job("page", "page", report.wildcards, settings, inputs, options=more)


@cache
def curves(catalog: Catalog, dataset: str, name: str) -> Job:
    trained = models.model(catalog, training_dataset(catalog, dataset), name)
    return Job("curves", "page.pdf", {"dataset": dataset, "model": name}, {}, {"trained": trained})


@cache
def compare(catalog: Catalog, comparison: str) -> Job:
    wanted, rows = catalog.comparison(comparison), _rows(catalog, comparison)
    dataset, names = str(wanted.dataset), [run for row in rows for run, _ in row["runs"]]
    inputs = _shown(catalog, dataset, names)
    inputs["reports"] = [score(catalog, dataset, name, wanted.split) for name in names]
    inputs["decoded"] = [decode(catalog, dataset, name, wanted.split) for name in names]
    if wanted.split == "test":  # which its rows link to
        inputs["pages"] = [page(catalog, dataset, name) for name in names]
    settings = wanted.only("dataset", "split") | catalog.dataset(dataset).only("language")
    job = Job("compare", "compare", {"comparison": comparison}, settings | {"models": rows}, inputs)
    job.options["counts"] = [report.outputs["counts"] for report in inputs["reports"]]
    return job
