"""Between a model folder's weights and a live network."""

import logging

import safetensors.torch
from torch import Tensor

from showtell.config.network_file import code_key
from showtell.errors import ShowtellError, some
from showtell.model_folder.folder import WEIGHTS, ModelFolder
from showtell.nets.build import build_net
from showtell.nets.own import file_of
from showtell.nets.protocol import Trainable
from showtell.pretrained.load import fill, read_weights

log = logging.getLogger(__name__)


def user_class(folder: ModelFolder, source: str) -> type:
    """Choose among the classes that the user gave. The folder's `source` is never run."""
    name = source.rpartition(":")[2]
    files = {kind: file_of(kind) for kind in folder.classes}
    named = [kind for kind in files if kind.__name__ == name]
    same_code = [
        kind
        for kind, file in files.items()
        if file.is_file() and code_key(file) == folder.card.network_code
    ]
    if exact := [kind for kind in named if kind in same_code]:
        return exact[0]
    candidates = named or list(files)
    if len(candidates) != 1:
        raise ShowtellError(
            f"{folder.path} needs the network {source}, and opening a model runs no code. If you "
            f"trust that file, give `--network {source}`, `Captioner.load(…, network={name})`, or "
            "`network: {source: …}` in the model's settings."
        )
    (chosen,) = candidates
    if chosen not in same_code and files[chosen].is_file():
        text = "warning: %s is not the code that %s was trained with, so captions may differ"
        log.warning(text, files[chosen], folder.path)
    return chosen


def new_net(folder: ModelFolder, glimpse: str = "expectation") -> Trainable:
    card = folder.card
    words = len(folder.vocabulary)
    if card.settings.network is None:
        raise ShowtellError("an ensemble has no network of its own; name one of its members.")
    source = card.settings.source
    kind = user_class(folder, source) if source else None
    return build_net(card.settings.network, card.features, words, card.vector_width, glimpse, kind)


def load_net(folder: ModelFolder, glimpse: str = "expectation") -> Trainable:
    net = new_net(folder, glimpse)
    path = folder.path / WEIGHTS
    folder.checked(WEIGHTS)
    weights = read_weights(path)
    what = folder.card.settings.source or "the network in its model.json"
    fill(net, weights, path, what)
    if folder.card.settings.source and (spare := sorted(weights.keys() - net.state_dict().keys())):
        raise ShowtellError(f"{path}: not weights for {what}, which has no {some(spare, 3)}.")
    # A user's network may keep a mask of infinities.
    learned = net.parameters() if folder.card.settings.source else weights.values()
    if not all(tensor.isfinite().all() for tensor in learned):
        raise ShowtellError(
            f"{path}: damaged, as it holds NaN or infinity. Restore it from a copy."
        )
    return net


def serialize(weights: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save({k: v.detach().cpu().contiguous() for k, v in weights.items()})
