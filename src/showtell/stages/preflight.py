"""Refuse, before the long work, parts that would be found not to fit only after it."""

from collections.abc import Sequence
from pathlib import Path

from showtell.datasets.objects import read_objects
from showtell.datasets.words import Vocabulary
from showtell.io.files import read_json, write_json
from showtell.model_folder.folder import ModelFolder, check_same_words
from showtell.pretrained.locate import locate
from showtell.vision.identity import WIDTHS, ExtractorId


def words(members: dict[str, Path], out: Path) -> None:
    """Each member has its tokens or, if it is not trained here, its model folder."""
    found = {
        name: Vocabulary(read_json(path)["words"])
        if path.suffix == ".json"
        else ModelFolder.open(path).vocabulary
        for name, path in members.items()
    }
    check_same_words(found)
    write_json(out, {})


def features(folder: Path, weights: Path, out: Path) -> None:
    """A model that is given, to decode with or to fine-tune, against the extractor that it gets."""
    identity = ExtractorId(**read_json(weights))
    kind = identity.settings.get("backbone") or identity.settings["detector"]
    for network in ModelFolder.open(folder).networks():
        network.check_features(identity, WIDTHS.get(kind))
    write_json(out, {})


def evidence(
    split: str, captions: Path, out: Path, judge: Path | None = None, objects: Sequence[str] = ()
) -> None:
    """What clipscore and chair will need of a split."""
    items = [item for item in read_json(captions)["images"] if item["split"] == split]
    found = {"judge": read_json(judge) if judge else None, "objects": None}
    if objects:
        found["objects"] = read_objects(objects, {item["name"]: item["id"] for item in items})
    if judge:
        from showtell.metrics.clipscore import Judge

        texts = ((item["name"], text) for item in items for text in item["captions"])
        Judge(locate(read_json(judge)["source"], read_json(judge)["commit"])).check(texts)
    write_json(out, found)
