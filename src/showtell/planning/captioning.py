"""The jobs that caption a split, with a model of any kind."""

from functools import cache, partial
from pathlib import Path

from showtell.cache.jobs import Job, Source
from showtell.config.catalog import Catalog
from showtell.datasets.items import check_for_ready_made
from showtell.errors import ShowtellError
from showtell.io.files import check_size
from showtell.planning import data, features, models


def training_dataset(catalog: Catalog, dataset: str) -> str:
    """The data set whose models decode this one."""
    return catalog.dataset(dataset).train_on or dataset


def extractors(catalog: Catalog, dataset: str, model: str) -> list[str]:
    """Those that a model's networks read, in their order."""
    home = training_dataset(catalog, dataset)
    members = [catalog.model(name, home) for name in models.members(catalog, home, model)]
    return [member.extractor for member in members if member.extractor]


def checkpoint(source: str, judges: bool) -> Job:
    job = Job("checkpoint", "fetch.checkpoint", {}, {"source": source, "judges": judges})
    return features.read_pretrained(job, f"checkpoint {source}", source)


@cache
def generate(catalog: Catalog, dataset: str, model: str, split: str, shard: str) -> Job:
    settings = catalog.model(model, dataset)
    job = Job(
        "generate",
        "generate.shard",
        {"dataset": dataset, "model": model, "split": split, "shard": shard},
        settings={"settings": settings.ready_made},
        inputs={
            "captions": data.captions(catalog, dataset),
            "photos": data.photos(catalog, dataset),
            "checkpoint": checkpoint(str(settings.pretrained), judges=False),
        },
    )
    job.checks.append(
        lambda: check_for_ready_made(data.scan(catalog, dataset).get("of_several", ()))
    )
    return job


@cache
def outside(catalog: Catalog, dataset: str, model: str, split: str) -> Job:
    file = str(catalog.model(model, dataset).predictions)
    job = Job(
        "outside",
        "outside.read",
        {"dataset": dataset, "model": model, "split": split},
        settings={"file": file},
        inputs={"captions": data.captions(catalog, dataset)},
        sources={f"predictions {file}": Source(file, "files", [[file]])},
        files={"predictions": [file]},
        checks=[partial(check_size, Path(file).expanduser())],
    )
    if catalog.dataset(dataset).skip_bad_images and data.has_photos(catalog, dataset):
        job.inputs["photos"] = data.photos(catalog, dataset)  # to skip what other models skip
    return job


@cache
def decode(catalog: Catalog, dataset: str, model: str, split: str) -> Job:
    """Every kind of model ends in this job's files."""
    settings = catalog.model(model, dataset)
    wildcards = {"dataset": dataset, "model": model, "split": split}
    if settings.predictions:
        read = outside(catalog, dataset, model, split)
        return Job("decode", "outside", wildcards, inputs=read.inputs | {"read": read})
    if settings.pretrained:
        names = data.shards(catalog, dataset)
        shards = [generate(catalog, dataset, model, split, name) for name in names]
        inputs = shards[0].inputs | {"shards": shards}
        return Job("decode", "generate.gather", wildcards, shards[0].settings, inputs)
    if settings.nearest:
        home = training_dataset(catalog, dataset)
        inputs = {
            "neighbours": models.neighbours(catalog, home, model),
            "training_captions": data.captions(catalog, home),
            "captions": data.captions(catalog, dataset),
            "features": features.store(catalog, dataset, str(settings.extractor)),
        }
        keyed = {"count": settings.nearest, "language": catalog.dataset(home).language}
        keyed |= data.tokenized(catalog, home)
        return Job("decode", "nearest", wildcards, keyed, inputs)
    return _search(catalog, dataset, model, split)


def _search(catalog: Catalog, dataset: str, model: str, split: str) -> Job:
    """The decoding job of a model that has a folder."""
    home = training_dataset(catalog, dataset)
    if home != dataset and catalog.model(model, dataset).decode != catalog.model(model).decode:
        raise ShowtellError(
            f"models.{model}.per_dataset.{dataset}.decode: that set is decoded by "
            f"models/{home}_{model} as it is. Put these settings in a model of their "
            f"own, with `base: {model}`; it shares the training."
        )
    names = extractors(catalog, dataset, model)
    job = Job("decode", "decode", {"dataset": dataset, "model": model, "split": split})
    job.inputs = {
        "trained": models.model_folder(catalog, home, model),
        "captions": data.captions(catalog, dataset),
        "features": [features.store(catalog, dataset, name) for name in names],
        "detections": None,
    }
    settings = catalog.model(model, home)
    if constraints := settings.decode.constraints:
        if constraints.detector in names:
            job.inputs["detections"] = features.store(catalog, dataset, constraints.detector)
        else:
            job.inputs["detections"] = features.detect(
                catalog, dataset, split, constraints.detector
            )
        if vectors := models.word_vectors(settings):  # for words that are new to the model
            job.after.append(vectors)
    members = [catalog.model(name, home) for name in models.members(catalog, home, model)]
    for member in members:
        models.run_users_network(job, member)
    is_given = any(member.weights or member.init_from for member in members)
    job.options["trained_elsewhere"] = is_given or home != dataset
    return job


@cache
def predictions(catalog: Catalog, dataset: str, model: str) -> Job:
    return Job(
        "predictions",
        "score.predictions",
        {"dataset": dataset, "model": model},
        inputs={"decoded": decode(catalog, dataset, model, "test")},
    )
