"""A model folder that carries all that it needs, and nothing private unless that is allowed."""

import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from showtell.config.model import Own
from showtell.config.network_file import code_files, code_key, split_source
from showtell.errors import ShowtellError, refuse
from showtell.export.bundle import Bundle, looks_like_a_path
from showtell.model_folder.folder import WEIGHTS, ModelFolder
from showtell.model_folder.neighbours import FILES
from showtell.model_folder.trained_on import UNKNOWN
from showtell.model_folder.weights import serialize, user_class
from showtell.nets.own import file_of
from showtell.pretrained.load import read_weights
from showtell.vision.extractors import for_photos

# The first two parts of a path, but not of a URL, a `#!` line or a device.
_ABSOLUTE = re.compile(r"(?<![\w.:/!])/(?!dev/)\w[\w.-]*/[\w.-]+")
PLAIN_BEAM = (
    "Export a model with a plain beam: `m2-fast`, or this one with "
    "`decode: {consensus: 0, rerank: 0}` in its settings, which trains nothing."
)


def refuse_private(model: ModelFolder) -> None:
    """Refuse a model that cannot do without its training data, or a path of this machine."""
    if model.card.settings.decode.consensus:
        raise ShowtellError(
            f"{model.path} chooses its captions by a consensus, so its export would hold every "
            f"training caption, and an embedding of every training photo.\n{PLAIN_BEAM} "
            "Or, if whoever gets the export may read all that, add --allow-private."
        )
    refuse(
        f"an export of {model.path} would hold paths of this machine",
        [place for network in model.networks() for place in _paths_in(network)],
        "Take them out of your network, or add --allow-private.",
    )


def _paths_in(model: ModelFolder) -> Iterator[str]:
    network = model.card.settings.network
    if not isinstance(network, Own):
        return
    for key, value in network.options.items():
        if any(map(looks_like_a_path, _leaves(value))):
            yield f"network.options.{key}"
    for file in code_files(_network_file(model, network.source)):
        for number, line in enumerate(file.read_text("utf-8", "replace").splitlines(), 1):
            if any(map(os.path.exists, _ABSOLUTE.findall(line))):
                yield f"{file}, line {number}"


def _network_file(model: ModelFolder, source: str) -> Path:
    """The file of the class that the user gave; or else the very code that was trained."""
    if model.classes:
        return file_of(user_class(model, source))
    stated = split_source(source)[0]
    for folder in (Path(), *model.path.absolute().parents):
        if (file := folder / stated).is_file() and code_key(file) == model.card.network_code:
            return file
    raise ShowtellError(
        f"{model.path} was trained with the network {source}, and that file is gone or has "
        "changed. Name it with --network FILE:CLASS."
    )


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _leaves(inner)
    else:
        yield value


def write_folder(model: ModelFolder, out: Path, private: bool) -> None:
    """Fill the empty folder `out`. With `private`, it keeps its list of training photos."""
    bundle = Bundle(out)
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        members = []
        for number, member in enumerate(model.networks() if model.card.members else []):
            members.append(_cleaned(member, bundle, Path(scratch, str(number)), private))
            members[-1].save(members[-1].path, _weights(member))
        whole = _cleaned(model, bundle, Path(scratch, "whole"), private)
        neighbours = model.checked(*FILES) if model.card.settings.decode.consensus else None
        whole.save(whole.path, None if members else _weights(model), members, neighbours)
        for file in whole.path.iterdir():
            file.rename(out / file.name)


def carried_sources(export: Path) -> list[str]:
    """The users' networks in an exported folder, as `--network` names them from inside it."""
    sources = [network.card.settings.source for network in ModelFolder.open(export).networks()]
    inside = (source.removeprefix(f"{export}/") for source in sources if source)
    return list(dict.fromkeys(inside))


def _cleaned(model: ModelFolder, bundle: Bundle, path: Path, private: bool) -> ModelFolder:
    """The same model, whose card names the bundle's files and none of this machine."""
    card = model.card
    extractor = for_photos(card.extractor, card.features)
    changes: dict[str, Any] = {
        "extractor": bundle.extractor(extractor, model.path),
        "detector": bundle.extractor(card.detector, model.path),
    }
    if card.vectors_source:
        changes |= bundle.word_vectors(model)
    card = card.model_copy(update=changes)
    card = card.with_settings(init_from=None, weights=None, word_vectors=card.vectors_source)
    if isinstance(network := card.settings.network, Own):
        name = split_source(network.source)[1]
        if model.classes:
            name = user_class(model, network.source).__name__
        source = f"{bundle.code(_network_file(model, network.source))}:{name}"
        card = card.with_settings(network=network.model_copy(update={"source": source}))
    cleaned = replace(model, path=path, card=card, history=[])
    # With a photo's digest, anyone who has the photo can tell that it was trained on.
    cleaned.trained_on = model.trained_on if private else UNKNOWN
    return cleaned


def _weights(model: ModelFolder) -> bytes:
    """The tensors alone, without any metadata of their file."""
    return serialize(read_weights(model.checked(WEIGHTS) / WEIGHTS))
