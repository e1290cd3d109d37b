"""Between a model folder's weights and a live network."""

import safetensors.torch
from torch import Tensor

from showtell.errors import ShowtellError
from showtell.folder import WEIGHTS, Card, ModelFolder
from showtell.nets.build import Net, build_net
from showtell.pretrained import fill, read_weights


def new_net(card: Card, words: int) -> Net:
    if card.settings.network is None:
        raise ShowtellError("an ensemble has no network of its own; name one of its members.")
    return build_net(card.settings.network, card.features, words, card.vector_width)


def load_net(folder: ModelFolder) -> Net:
    net, path = new_net(folder.card, len(folder.vocabulary)), folder.path / WEIGHTS
    fill(net, read_weights(path), path, "the network in its model.json")
    return net


def serialize(weights: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save({k: v.detach().cpu().contiguous() for k, v in weights.items()})
