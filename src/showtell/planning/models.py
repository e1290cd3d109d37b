"""The jobs from captions and features to a model folder."""

import re
from functools import cache, partial
from pathlib import Path
from typing import Any

from showtell.cache.jobs import Job
from showtell.config.catalog import NAME, Catalog
from showtell.config.model import Model
from showtell.config.network_file import code_files, split_source
from showtell.errors import ShowtellError
from showtell.model_folder.folder import ModelFolder
from showtell.planning import data, features


def _with_folder(catalog: Catalog, path: str | None, job: Job) -> Job:
    """Let a job read a model folder that the settings name. One of our own is built first."""
    if not path:
        return job
    job.sources[f"model {path}"] = ["model", path]
    ours = re.fullmatch(rf"models/({NAME})_({NAME})", Path(path).as_posix())
    built_here = ours and any(Path(top, ours[1]).exists() for top in ("work", "features"))
    if (
        ours
        and ours[1] in catalog.names("datasets")
        and catalog.has_model(ours[2])
        and (built_here or not Path(path).exists())
    ):
        try:
            job.origins.append(model(catalog, ours[1], ours[2]))
        except RecursionError:
            raise ShowtellError(f"{path} is made from itself. Name another folder.") from None
    else:
        job.check = lambda: ModelFolder.open(path)
    return job


def with_networks(job: Job, *owners: Model) -> Job:
    """Let a job run those of these models' networks that are the user's own."""
    for own in (own for own in owners if own.source):
        file = split_source(str(own.source))[0]
        check = Job("check_network", "preflight.network", {}, {"settings": own.network})
        check.sources[f"network {file}"], check.check = (
            ["network", str(file)],
            partial(code_files, file),
        )
        job.sources |= check.sources
        job.after = [*job.after, check]
        job.options = job.options | {"networks": [*job.options.get("networks", ()), own.source]}
    return job


def members(catalog: Catalog, dataset: str, name: str, within: tuple[str, ...] = ()) -> list[str]:
    """The single models that make up this one, in the order of its networks."""
    if name in within:
        raise ShowtellError(f"models.{name}: its `ensemble:` leads back to itself.")
    inner = catalog.model(name, dataset).ensemble
    return [m for one in inner for m in members(catalog, dataset, one, (*within, name))] or [name]


def word_vectors(own: Model) -> list[Job]:
    job = Job("word_vectors", "fetch.word_vectors", {}, {"source": own.word_vectors}, always=True)
    job.sources[f"vectors {own.word_vectors}"] = ["pretrained", own.word_vectors]
    return [job] * bool(own.word_vectors)


def tokens(catalog: Catalog, dataset: str, own: Model) -> Job:
    job = Job("tokens", "tokens", {"dataset": dataset}, catalog.dataset(dataset).only("language"))
    job.settings |= {"text": own.text, "origin": own.init_from}
    job.inputs["captions"] = data.captions(catalog, dataset)
    return _with_folder(catalog, own.init_from, job)


@cache
def same_words(catalog: Catalog, dataset: str, name: str) -> Job:
    job = Job("same_words", "preflight.words", {"dataset": dataset, "model": name}, always=True)
    for member in members(catalog, dataset, name):
        own = catalog.model(member, dataset)
        job.after += [] if own.weights else [tokens(catalog, dataset, own)]
        job.options.setdefault("members", {})[member] = own.weights or job.after[-1].out
        _with_folder(catalog, own.weights, job)
    return job


def _same_features(catalog: Catalog, dataset: str, own: Model) -> list[Job]:
    """Imported features tell nothing before they are read, and are checked then."""
    folder, extractor = own.weights or own.init_from, str(own.extractor)
    if not folder or catalog.extractor(extractor).imported:
        return []
    job = Job("same_features", "preflight.features", {"dataset": dataset}, {"folder": folder})
    job.inputs["weights"] = features.weights(catalog, extractor)
    return [_with_folder(catalog, folder, job)]


def _run(catalog: Catalog, dataset: str, name: str, own: Model) -> Job:
    """The model's last training stage."""
    if own.train.length_penalty is None:
        train = own.train.model_copy(update=own.decode.only("length_penalty"))
        own = own.model_copy(update={"train": train})
    where = {"dataset": dataset, "seed": own.seed}
    store = features.store(catalog, dataset, str(own.extractor))
    inputs: dict[str, Any] = {"tokens": tokens(catalog, dataset, own), "features": store}
    keys = ("extractor", "seed", "network", "word_vectors", "text", "train", "init_from")
    xe = Job("train", "train.xe", where, {"settings": {key: getattr(own, key) for key in keys}})
    xe.inputs = inputs | {"vectors": next(iter(word_vectors(own)), None)}
    xe.options["name"], xe.after = name, _same_features(catalog, dataset, own)
    with_networks(xe, own)
    if not own.scst.epochs:
        return xe
    inputs["origin"] = xe
    return Job("scst", "train.scst", where, {"settings": own.scst}, inputs, options=xe.options)


def neighbours(catalog: Catalog, dataset: str, name: str) -> Job:
    """By the features of the model's first network."""
    first = catalog.model(members(catalog, dataset, name)[0], dataset)
    job = Job(
        "neighbours", "neighbours", {"dataset": dataset}, catalog.dataset(dataset).only("language")
    )
    job.inputs["captions"] = data.captions(catalog, dataset)
    job.inputs["features"] = features.store(catalog, dataset, str(first.extractor))
    return job


@cache
def model(catalog: Catalog, dataset: str, name: str) -> Job:
    own, where = catalog.model(name, dataset), {"dataset": dataset, "model": name}
    if not own.has_folder:
        raise ShowtellError(
            f"models.{name} trains nothing, so it has no model folder to caption with or to join "
            f"an ensemble. Its captions are the target reports/{dataset}_{name}/predictions.json."
        )
    # Given weights keep those of their own settings that are not stated here.
    decode = own.decode.model_dump(mode="json", exclude_unset=True) if own.weights else own.decode
    settings = {"decode": decode, "ensemble": own.ensemble, "given": own.weights}
    job = Job("model", "publish", where, settings, {"parts": [], "detector": None})
    if rule := own.decode.constraints:
        if not catalog.extractor(rule.detector).detector:
            raise ShowtellError(f"constraints need a detector, which {rule.detector} is not.")
        job.inputs["detector"] = features.weights(catalog, rule.detector)
    if own.decode.consensus:
        job.inputs["neighbours"] = neighbours(catalog, dataset, name)
    if not own.weights and (labellers := data.labelled_by(catalog, dataset)):
        job.settings["labelled_by"] = labellers
    if own.ensemble:
        job.after = [same_words(catalog, dataset, name)]
        job.inputs["parts"] = [model(catalog, dataset, member) for member in own.ensemble]
    elif own.weights:
        job.settings["extractor"], job.after = own.extractor, _same_features(catalog, dataset, own)
    elif other := catalog.dataset(dataset).train_on:
        raise ShowtellError(f"{dataset} is only decoded; its model is models/{other}_{name}.")
    else:
        job.inputs["parts"] = [_run(catalog, dataset, name, own)]
    return _with_folder(catalog, own.weights, job)
