"""Refuse, before the long work, parts that would be found not to fit only after it."""

from pathlib import Path

from showtell.datasets.words import Vocabulary
from showtell.io.files import read_json, write_json
from showtell.model_folder.folder import ModelFolder, check_same_words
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
