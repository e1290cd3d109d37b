"""Between a model folder's weights and a live network."""

import safetensors.torch
from torch import Tensor

from showtell.errors import ShowtellError
from showtell.model_folder.folder import WEIGHTS, Card, ModelFolder
from showtell.nets.build import build_net
from showtell.nets.protocol import Network
from showtell.pretrained.load import fill, read_weights


def new_net(card: Card, words: int, glimpse: str = "expectation") -> Network:
    if card.settings.network is None:
        raise ShowtellError("an ensemble has no network of its own; name one of its members.")
    return build_net(card.settings.network, card.features, words, card.vector_width, glimpse)


def load_net(folder: ModelFolder, glimpse: str = "expectation") -> Network:
    net, path = new_net(folder.card, len(folder.vocabulary), glimpse), folder.path / WEIGHTS
    folder.weights_digest()
    fill(net, weights := read_weights(path), path, "the network in its model.json")
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise ShowtellError(
            f"{path}: damaged, as it holds NaN or infinity. Restore it from a copy."
        )
    return net


def serialize(weights: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save({k: v.detach().cpu().contiguous() for k, v in weights.items()})
