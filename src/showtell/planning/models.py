"""The jobs from captions and features to a model folder."""

from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from showtell.cache.jobs import Job, Source
from showtell.cache.paths import rule_of
from showtell.config.catalog import Catalog
from showtell.config.model import Model
from showtell.config.network_file import code_files, split_source
from showtell.errors import ShowtellError
from showtell.model_folder.folder import ModelFolder
from showtell.planning import data, features

# The settings of a model that its cross-entropy training reads.
_TRAINED_BY = ("extractor", "seed", "network", "word_vectors", "text", "train", "init_from")


def _read_given_model(catalog: Catalog, job: Job, settings: Model) -> None:
    """Let a job read the folder under a model's `weights:` or `init_from:`, if it has one."""
    path = settings.weights or settings.init_from
    if not path:
        return
    job.sources[f"model {path}"] = Source(path, "model", [path])
    job.files.setdefault("weights" if settings.weights else "init_from", []).append(path)
    if _is_built_here(catalog, path):
        job.origins.append(Path(path))
    else:
        job.checks.append(partial(ModelFolder.open, path))


def _is_built_here(catalog: Catalog, path: str) -> bool:
    """A folder that was only copied into models/ is taken as it is."""
    rule, wildcards = rule_of(path) or ("", {})
    if rule != "model":
        return False
    dataset = wildcards["dataset"]
    if dataset not in catalog.names("datasets") or not catalog.has_model(wildcards["model"]):
        return False
    has_work = Path("work", dataset).exists() or Path("features", dataset).exists()
    return has_work or not Path(path).exists()


def check_network(settings: Model) -> Job:
    file, _ = split_source(str(settings.source))
    files = [file]
    with suppress(ShowtellError):  # its check tells what is wrong
        files = code_files(file)
    return Job(
        "check_network",
        "preflight.network",
        {},
        settings={"settings": settings.network},
        sources={f"network {file}": Source(str(file), "network", [str(file)])},
        files={"network.source": [str(path) for path in files]},
        checks=[partial(code_files, file)],
    )


def run_users_network(job: Job, settings: Model) -> None:
    """Let a job run a model's network, if that is the user's own."""
    if not settings.source:
        return
    check = check_network(settings)
    job.after.append(check)
    job.sources |= check.sources
    job.files.setdefault("network.source", []).extend(check.files["network.source"])
    job.options.setdefault("networks", []).append(settings.source)


def members(catalog: Catalog, dataset: str, model: str, within: tuple[str, ...] = ()) -> list[str]:
    """The single models that make up this one, in the order of its networks."""
    if model in within:
        raise ShowtellError(f"models.{model}: its `ensemble:` leads back to itself.")
    found = []
    for member in catalog.model(model, dataset).ensemble:
        found += members(catalog, dataset, member, (*within, model))
    return found or [model]


def word_vectors(settings: Model) -> Job | None:
    source = settings.word_vectors
    if not source:
        return None
    job = Job("word_vectors", "fetch.word_vectors", {}, {"source": source})
    return features.read_pretrained(job, f"vectors {source}", source)


def tokens(catalog: Catalog, dataset: str, settings: Model) -> Job:
    job = Job(
        "tokens",
        "tokens",
        {"dataset": dataset},
        settings={
            "language": catalog.dataset(dataset).language,
            "text": settings.text,
            "origin": settings.init_from,
        },
        inputs={"captions": data.captions(catalog, dataset)},
    )
    job.settings |= data.tokenized(catalog, dataset)
    _read_given_model(catalog, job, settings)
    return job


@cache
def same_words(catalog: Catalog, dataset: str, model: str) -> Job:
    job = Job("same_words", "preflight.words", {"dataset": dataset, "model": model})
    paths = {}
    token_jobs = []
    for member in members(catalog, dataset, model):
        settings = catalog.model(member, dataset)
        if settings.weights:
            _read_given_model(catalog, job, settings)
            paths[member] = settings.weights
        else:
            token_jobs.append(tokens(catalog, dataset, settings))
            paths[member] = str(token_jobs[-1].out)
    job.settings["members"] = paths
    job.inputs["tokens"] = token_jobs
    return job


def _same_features(catalog: Catalog, dataset: str, settings: Model) -> list[Job]:
    """Imported features tell nothing before they are read, and are checked then."""
    folder = settings.weights or settings.init_from
    extractor = str(settings.extractor)
    if not folder or catalog.extractor(extractor).imported:
        return []
    job = Job("same_features", "preflight.features", {"dataset": dataset}, {"folder": folder})
    job.inputs["weights"] = features.weights(catalog, extractor)
    _read_given_model(catalog, job, settings)
    return [job]


def _can_rerank(catalog: Catalog, dataset: str, model: str) -> Job:
    """The text tower is that of the first network's extractor."""
    extractor = str(catalog.model(members(catalog, dataset, model)[0], dataset).extractor)
    job = Job("same_features", "preflight.reranker", {"dataset": dataset})
    job.inputs = {"weights": None, "imported": None}
    if catalog.extractor(extractor).imported:
        job.inputs["imported"] = features.import_features(catalog, dataset, extractor)
    else:
        job.inputs["weights"] = features.weights(catalog, extractor)
    return job


def train(catalog: Catalog, dataset: str, model: str) -> Job:
    settings = catalog.model(model, dataset)
    # Where these are not stated, validation searches as decoding will.
    unset = [key for key in ("length_penalty", "no_repeat") if getattr(settings.train, key) is None]
    section = settings.train.model_copy(update=settings.decode.only(*unset))
    settings = settings.model_copy(update={"train": section})
    job = Job(
        "train",
        "train.xe",
        {"dataset": dataset, "seed": settings.seed},
        settings={"settings": {key: value for key, value in settings if key in _TRAINED_BY}},
        inputs={
            "tokens": tokens(catalog, dataset, settings),
            "features": features.store(catalog, dataset, str(settings.extractor)),
            "vectors": word_vectors(settings),
        },
        options={"name": model, "processes": settings.train.processes},
        after=_same_features(catalog, dataset, settings),
    )
    _read_given_model(catalog, job, settings)
    run_users_network(job, settings)
    return job


def scst(catalog: Catalog, dataset: str, model: str) -> Job:
    origin = train(catalog, dataset, model)
    settings = catalog.model(model, dataset).scst
    return Job(
        "scst",
        "train.scst",
        origin.wildcards,
        settings={"settings": settings},
        inputs={
            "tokens": origin.inputs["tokens"],
            "features": origin.inputs["features"],
            "origin": origin,
        },
        files={"network.source": origin.files.get("network.source", [])},
        options=origin.options | {"processes": settings.processes},
    )


def neighbours(catalog: Catalog, dataset: str, model: str) -> Job:
    """The index is built from the features of the model's first network."""
    networks = [catalog.model(name, dataset) for name in members(catalog, dataset, model)]
    job = Job(
        "neighbours",
        "neighbours",
        {"dataset": dataset},
        settings=catalog.dataset(dataset).only("language") | data.tokenized(catalog, dataset),
        inputs={
            "captions": data.captions(catalog, dataset),
            "features": features.store(catalog, dataset, str(networks[0].extractor)),
        },
    )
    # It must not hold captions that were withheld from any of the networks.
    if limits := [limit for network in networks if (limit := network.text.captions_per_image)]:
        job.settings["captions_per_image"] = min(limits)
    for network in networks:
        if network.weights:
            job.settings.setdefault("given", []).append(network.weights)
            _read_given_model(catalog, job, network)
    return job


@cache
def model_folder(catalog: Catalog, dataset: str, model: str) -> Job:
    settings = catalog.model(model, dataset)
    if not settings.has_folder:
        raise ShowtellError(
            f"models.{model} trains nothing, so it has no model folder to caption with or to join "
            f"an ensemble. Its captions are the target reports/{dataset}_{model}/predictions.json."
        )
    job = Job(
        "model",
        "publish",
        {"dataset": dataset, "model": model},
        {"decode": settings.decode, "ensemble": settings.ensemble, "given": settings.weights},
        {"parts": [], "detector": _detector(catalog, settings)},
    )
    if settings.decode.consensus:
        job.inputs["neighbours"] = neighbours(catalog, dataset, model)
        if settings.decode.rerank:
            job.after.append(_can_rerank(catalog, dataset, model))
    if settings.weights:
        # Given weights keep those of their own settings that are not stated here.
        job.settings["decode"] = settings.decode.model_dump(mode="json", exclude_unset=True)
        job.settings["extractor"] = settings.extractor
        job.after += _same_features(catalog, dataset, settings)
        if catalog.extractor(str(settings.extractor)).detector == "vg":
            job.inputs["stand_in"] = features.weights(catalog, str(settings.extractor))
        _read_given_model(catalog, job, settings)
        return job
    if window := data.window(catalog, dataset):
        job.settings["window"] = window
    if labellers := data.labelled_by(catalog, dataset):
        job.settings["labelled_by"] = labellers
    if settings.ensemble:
        job.after.append(same_words(catalog, dataset, model))
        job.inputs["parts"] = [model_folder(catalog, dataset, name) for name in settings.ensemble]
    elif other := catalog.dataset(dataset).train_on:
        raise ShowtellError(f"{dataset} is only decoded; its model is models/{other}_{model}.")
    else:
        last_stage = scst if settings.scst.epochs else train
        job.inputs["parts"] = [last_stage(catalog, dataset, model)]
    _fit_confidence(catalog, job, dataset, model)
    return job


def _fit_confidence(catalog: Catalog, job: Job, dataset: str, model: str) -> None:
    """Let a model's last job read what it was trained on. Given weights do not tell what that was.

    All of it leads to the training already, so it is no part of this job's own key.
    """
    networks = [catalog.model(name, dataset) for name in members(catalog, dataset, model)]
    if any(network.weights for network in networks):
        return
    captions = data.captions(catalog, dataset)
    stores = [features.store(catalog, dataset, str(network.extractor)) for network in networks]
    job.after += [captions, *stores]
    job.options |= {"captions": captions.out, "stores": [store.out for store in stores]}
    for network in networks:
        run_users_network(job, network)


def _detector(catalog: Catalog, settings: Model) -> Job | None:
    """The weights of the detector that finds a model's constraints."""
    constraints = settings.decode.constraints
    if not constraints:
        return None
    if not catalog.extractor(constraints.detector).detector:
        raise ShowtellError(f"constraints need a detector, which {constraints.detector} is not.")
    return features.weights(catalog, constraints.detector)
