"""Checks that run before the long work, of what would otherwise fail only after it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from showtell.config.data import Dataset
from showtell.config.model import Own
from showtell.config.network_file import load_class
from showtell.datasets.groups import is_file, read_groups
from showtell.datasets.languages import language_of
from showtell.datasets.manifest import find_sources
from showtell.datasets.objects import read_objects
from showtell.datasets.words import Vocabulary
from showtell.io.download import contents
from showtell.io.files import read_json, write_json
from showtell.model_folder.folder import ModelFolder, check_same_words
from showtell.pretrained.locate import locate
from showtell.vision.identity import WIDTHS, ExtractorId


def words(members: dict[str, Path], out: Path) -> None:
    """An ensemble's members must share their words. Each is a tokens file or a model folder."""
    found = {
        name: Vocabulary(read_json(path)["words"])
        if path.suffix == ".json"
        else ModelFolder.open(path).vocabulary
        for name, path in members.items()
    }
    check_same_words(found)
    write_json(out, {})


def network(settings: Own, out: Path) -> None:
    from showtell.nets.checks import check_network

    check_network(load_class(settings.source), **settings.options)
    write_json(out, {})


def features(folder: Path, weights: Path, out: Path) -> None:
    """A given model, to decode with or to fine-tune, must fit the extractor that it will read."""
    identity = ExtractorId(**read_json(weights))
    kind = identity.settings.get("backbone") or identity.settings["detector"]
    for network in ModelFolder.open(folder).networks():
        network.check_features(identity, WIDTHS.get(kind))
    write_json(out, {})


def reranker(weights: Path | None, imported: Path | None, out: Path) -> None:
    """An extractor must have a text tower. Imported features tell theirs once they are read."""
    from showtell.vision.texts import text_tower_folder

    receipt = weights or imported
    assert receipt
    identity = read_json(receipt) if weights else read_json(receipt)["extractor"]
    text_tower_folder(ExtractorId(**identity), receipt)
    write_json(out, {})


def evidence(
    dataset: str,
    split: str,
    captions: Path,
    out: Path,
    judge: Path | None = None,
    objects: Sequence[str] = (),
    settings: Dataset | None = None,
    downloads: Sequence[Path] = (),
) -> None:
    """Read and check what a split's scores will need: a judge, objects and groups."""
    images = read_json(captions)["images"]
    items = [item for item in images if item["split"] == split]
    found = {"judge": read_json(judge) if judge else None, "objects": None}
    if settings:
        files = []
        if not is_file(str(settings.groups)):  # then it is a column of the caption files
            files = find_sources(dataset, settings, contents([*downloads])).captions
        found["groups"] = read_groups(settings, files, images, split)
    if objects:
        found["objects"] = read_objects(objects, {item["name"]: item["id"] for item in items})
    if judge:
        _check_lengths(read_json(judge), items)
    write_json(out, found)


def _check_lengths(pinned: dict[str, Any], items: list[dict[str, Any]]) -> None:
    from showtell.metrics.clipscore import Judge

    judge = Judge(locate(pinned["source"], pinned["commit"]))
    texts = [(item["name"], text) for item in items for text in item["captions"]]
    if judge.reads(language_of([text for _, text in texts])):
        judge.check(texts)
