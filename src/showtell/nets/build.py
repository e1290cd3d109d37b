"""The network that a model's settings name."""

from showtell.config.model import Attend, Meshed, NetworkSettings
from showtell.nets.attend import ShowAttendTell
from showtell.nets.meshed import MeshedMemory
from showtell.nets.own import OwnNetwork
from showtell.nets.protocol import Trainable


def build_net(
    settings: NetworkSettings,
    features: int,
    words: int,
    vector_width: int | None = None,
    glimpse: str = "expectation",
    user_class: type | None = None,
) -> Trainable:
    if isinstance(settings, Attend):
        return ShowAttendTell(settings, features, words, vector_width, glimpse)
    if isinstance(settings, Meshed):
        return MeshedMemory(settings, features, words, vector_width)
    assert user_class
    return OwnNetwork(user_class, features, words, settings.options)  # type: ignore[return-value]
