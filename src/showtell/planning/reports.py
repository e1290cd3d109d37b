"""The jobs from a split's captions to scores, pages and comparisons."""

import re
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

from showtell.cache.jobs import Job, Source
from showtell.cache.paths import output
from showtell.config.catalog import Catalog
from showtell.config.comparison import spelled
from showtell.config.metrics import METRICS, needing
from showtell.datasets import groups
from showtell.errors import ShowtellError, some
from showtell.io.download import is_url
from showtell.io.files import check_size
from showtell.planning import captioning, data, features, models
from showtell.vision import coco_trained

JAVA = Source("Java", "java", [False])
SPICE = Source("Java or the jars of SPICE", "java", [True])


@cache
def spice_jars(catalog: Catalog) -> Job:
    return Job("spice_jars", "fetch.jars", {}, sources={"SPICE": SPICE})


@cache
def evidence(catalog: Catalog, dataset: str, split: str) -> Job:
    settings = catalog.dataset(dataset)
    job = Job("evidence", "preflight.evidence", {"dataset": dataset, "split": split})
    job.inputs["captions"] = data.captions(catalog, dataset)
    if needing("judge", settings.metrics):
        job.inputs["judge"] = captioning.checkpoint(settings.judge, judges=True)
    if needing("objects", settings.metrics):
        files = settings.objects
        job.settings["objects"] = files
        job.sources[f"{dataset}: objects"] = Source(some(files, 2), "files", [files])
        job.files["objects"] = files
    if settings.groups:
        if groups.is_file(settings.groups):
            files = [settings.groups]
            job.inputs["downloads"] = []
        else:  # a column of the caption files
            files = settings.captions or [settings.root or ""]
            job.inputs["downloads"] = data.downloads(catalog, dataset, "captions")
        job.settings["groups"] = settings.groups
        job.settings["read_as"] = settings.only("encoding", "columns")
        job.sources[f"{dataset}: groups"] = Source(some(files, 2), "texts", [files])
        job.files["groups"] = [path for path in files if path]
        job.options["settings"] = settings
    return job


@cache
def unseen(catalog: Catalog, dataset: str, extractor: str) -> Job:
    listing = catalog.dataset(dataset).val2017
    job = Job(
        "unseen",
        "fetch.unseen",
        {"dataset": dataset, "extractor": extractor},
        settings={"val2017": listing},
        inputs={"weights": features.weights(catalog, extractor)},
    )
    if not is_url(listing):
        job.sources[f"{dataset}: val2017"] = Source(listing, "files", [[listing]])
        job.files["val2017"] = [listing]
        job.checks.append(partial(check_size, Path(listing).expanduser()))
    return job


def _unseen_by_detectors(catalog: Catalog, dataset: str, model: str) -> list[Job]:
    """A job for each of a model's detectors that may have been trained on this data set."""
    names = captioning.extractors(catalog, dataset, model)
    home = captioning.training_dataset(catalog, dataset)
    if constraints := catalog.model(model, home).decode.constraints:
        names.append(constraints.detector)
    suspects = [name for name in names if catalog.extractor(name).detector in coco_trained.KINDS]
    if not (suspects and data.is_coco(catalog, dataset)):
        return []
    return [unseen(catalog, dataset, name) for name in dict.fromkeys(suspects)]


@cache
def score(catalog: Catalog, dataset: str, model: str, split: str = "test") -> Job:
    settings = catalog.dataset(dataset)
    metrics = settings.metrics
    decoded = captioning.decode(catalog, dataset, model, split)
    job = Job(
        "score" if split == "test" else "score_val",
        "score",
        {"dataset": dataset, "model": model},
        settings=settings.only("metrics", "language") | {"split": split},
        inputs={"trained": decoded.inputs.get("trained"), "captions": decoded.inputs["captions"]},
        sources={"Java": JAVA},
        checks=[partial(_check_can_be_scored, catalog, dataset, model)],
    )
    job.settings |= data.tokenized(catalog, dataset)
    home = captioning.training_dataset(catalog, dataset)
    kind = catalog.model(model, dataset).untrained
    if kind in (None, "nearest"):
        job.inputs["training_captions"] = data.captions(catalog, home)
    if labellers := data.labelled_by(catalog, dataset):
        job.settings["references_by"] = labellers
    if kind == "nearest" and (labellers := data.labelled_by(catalog, home)):
        job.settings["training_by"] = labellers
    if needing("judge", metrics) or needing("objects", metrics) or settings.groups:
        job.inputs["evidence"] = evidence(catalog, dataset, split)
    if needing("photos", metrics):
        job.inputs["photos"] = data.photos(catalog, dataset)
    job.inputs["unseen"] = _unseen_by_detectors(catalog, dataset, model)
    job.inputs["decoded"] = decoded
    if split == "test":
        job.inputs["predictions"] = captioning.predictions(catalog, dataset, model)
    if "spice" in metrics and data.language(catalog, dataset) == "en":
        job.after.append(spice_jars(catalog))
        job.sources["SPICE"] = SPICE
    return job


def score_val(catalog: Catalog, dataset: str, model: str) -> Job:
    return score(catalog, dataset, model, "val")


def _check_can_be_scored(catalog: Catalog, dataset: str, model: str) -> None:
    settings = catalog.dataset(dataset)
    metrics = settings.metrics
    english_only = all(METRICS[name].english_only for name in metrics)
    if metrics and english_only and data.language(catalog, dataset) != "en":
        raise ShowtellError(
            f"datasets.{dataset}.metrics: {some(metrics)} can score only English, and the "
            "captions are in another language. Add one of bleu, rouge and cider."
        )
    captioned = data.scan(catalog, dataset).get("captioned", True)
    if needing("references", metrics) and not captioned:
        raise ShowtellError(
            f"datasets.{dataset} has no captions to score against. Its captions are the "
            f"target reports/{dataset}_{model}/predictions.json; "
            "`metrics: [clipscore]` needs none."
        )


def _photos_to_show(catalog: Catalog, dataset: str, names: list[str]) -> Job | None:
    """A page shows photos where there are any, but downloads none for that alone."""
    extractors = [e for name in names for e in captioning.extractors(catalog, dataset, name)]
    extracted = any(not catalog.extractor(name).imported for name in extractors)
    ready_made = any(catalog.model(name, dataset).pretrained for name in names)
    if catalog.dataset(dataset).images or extracted or ready_made:
        return data.photos(catalog, dataset)
    return None


@cache
def _rows(catalog: Catalog, comparison: str) -> list[dict[str, Any]]:
    """A row for each model at each point of `vary:`, with its runs and their seeds."""
    wanted = catalog.comparison(comparison)
    home = captioning.training_dataset(catalog, str(wanted.dataset))
    rows = []
    for model in dict.fromkeys(wanted.models):
        for name, point in wanted.points(model, catalog.model(model)).items():
            settings = catalog.model(name, home)
            runs: list[tuple[str, int | None]]
            if not (settings.reads("train") or settings.temperature):  # a seed changes nothing
                runs = [(name, None)]
            elif wanted.seeds:
                runs = [(f"{name}-seed{seed}", seed) for seed in dict.fromkeys(wanted.seeds)]
            else:
                runs = [(name, settings.seed)]
            rows.append({"model": model, "name": name, "varied": spelled(point), "runs": runs})
    return rows


def _runs(catalog: Catalog, comparison: str) -> list[str]:
    return [run for row in _rows(catalog, comparison) for run, _ in row["runs"]]


def _scored_sets(catalog: Catalog, comparison: str) -> list[str]:
    """Its data set, or each of that set's folds."""
    wanted = catalog.comparison(comparison)
    return catalog.folds(str(wanted.dataset)) if wanted.folds else [str(wanted.dataset)]


def _comparisons_with(catalog: Catalog, dataset: str, model: str) -> list[str]:
    found = []
    for name in catalog.names("compare"):
        wanted = catalog.comparison(name)
        is_on_it = dataset in _scored_sets(catalog, name) and wanted.split == "test"
        if is_on_it and model in _runs(catalog, name):
            found.append(name)
    return found


def _title(catalog: Catalog, model: str) -> str:
    """The name of a model under `vary:` ends in a digest, so its title gives its settings."""
    name = re.sub(r"-seed\d+$", "", model)
    for comparison in catalog.names("compare"):
        for row in _rows(catalog, comparison):
            if row["varied"] and row["name"] == name:
                parts = [row["model"], *(f"{key} {value}" for key, value in row["varied"].items())]
                return ", ".join(parts) + model.removeprefix(name).replace("-seed", ", seed ")
    return model


@cache
def page(catalog: Catalog, dataset: str, model: str) -> Job:
    report = score(catalog, dataset, model)
    decoded = captioning.decode(catalog, dataset, model, "test")
    comparisons = _comparisons_with(catalog, dataset, model)
    return Job(
        "page",
        "page",
        {"dataset": dataset, "model": model},
        settings={
            "language": catalog.dataset(dataset).language,
            "title": _title(catalog, model),
            "comparisons": comparisons,
        },
        inputs={
            "trained": report.inputs["trained"],
            "decoded": decoded,
            "report": report,
            "captions": data.captions(catalog, dataset),
            "photos": _photos_to_show(catalog, dataset, [model]),
        },
        options={
            "attention": decoded.outputs["attention"],
            "per_image": report.outputs["per_image"],
        },
        links={name: output("compare", comparison=name) for name in comparisons},
    )


@cache
def curves(catalog: Catalog, dataset: str, model: str) -> Job:
    trained = models.model_folder(catalog, captioning.training_dataset(catalog, dataset), model)
    wildcards = {"dataset": dataset, "model": model}
    return Job("curves", "page.pdf", wildcards, inputs={"trained": trained})


@cache
def compare(catalog: Catalog, comparison: str) -> Job:
    wanted = catalog.comparison(comparison)
    dataset = str(wanted.dataset)
    runs = _runs(catalog, comparison)
    sets = _scored_sets(catalog, comparison)
    scored = list(product(sets, runs))
    reports = [score(catalog, *pair, wanted.split) for pair in scored]
    job = Job(
        "compare",
        "compare",
        {"comparison": comparison},
        settings={
            "dataset": dataset,
            "split": wanted.split,
            "language": catalog.dataset(dataset).language,
            "models": _rows(catalog, comparison),
        },
        inputs={
            "captions": data.captions(catalog, sets[0]),
            "photos": _photos_to_show(catalog, dataset, runs),
            "reports": reports,
            "decoded": [captioning.decode(catalog, *pair, wanted.split) for pair in scored],
        },
        options={"counts": [report.outputs["counts"] for report in reports]},
    )
    if wanted.folds:
        job.settings["folds"] = sets
    if wanted.split == "test":  # its rows link to them
        job.inputs["pages"] = [page(catalog, *pair) for pair in scored]
    return job


@cache
def audit(catalog: Catalog, dataset: str) -> Job:
    settings = catalog.dataset(dataset)
    is_extracted = not catalog.extractor(settings.audit_extractor).imported
    if is_extracted and not data.has_photos(catalog, dataset):
        raise ShowtellError(
            f"datasets.{dataset} has no `images:`. To audit its imported features, name their "
            "extractor as its `audit_extractor:`."
        )
    inputs: dict[str, Job | list[Job] | None] = {
        "captions": data.captions(catalog, dataset),
        "features": features.store(catalog, dataset, settings.audit_extractor),
        "photos": data.photos(catalog, dataset) if is_extracted or settings.images else None,
    }
    return Job("audit", "audit", {"dataset": dataset}, settings.only("language"), inputs)
