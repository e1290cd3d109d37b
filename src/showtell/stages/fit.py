"""Refuse, before the long work, parts that would be found not to fit only after it."""

from pathlib import Path

from showtell.files import read_json, write_json
from showtell.folder import ModelFolder, check_same_words
from showtell.text import Vocabulary
from showtell.vision.identity import WIDTHS


def words(members: list[str], sources: list[Path], out: Path) -> None:
    """Each source is a member's tokens or, if it is not trained here, its model folder."""
    found = [
        Vocabulary(read_json(path)["words"])
        if path.suffix == ".json"
        else ModelFolder.open(path if path.is_dir() else path.parent).vocabulary
        for path in sources
    ]
    check_same_words(dict(zip(members, found, strict=True)))
    write_json(out, {})


def features(folder: Path, weights: Path, out: Path) -> None:
    """A model that is given, to decode with or to fine-tune, against the extractor that it gets."""
    identity = read_json(weights)
    kind = identity["settings"].get("backbone") or identity["settings"]["detector"]
    for network in ModelFolder.open(folder).networks():
        network.check_features(identity, WIDTHS.get(kind))
    write_json(out, {})
