"""The network that a model's settings name."""

from showtell.config.model import Attend, NetworkSettings
from showtell.nets.attend import ShowAttendTell
from showtell.nets.meshed import MeshedMemory
from showtell.nets.protocol import Network


def build_net(
    settings: NetworkSettings,
    features: int,
    words: int,
    vector_width: int | None = None,
    glimpse: str = "expectation",
) -> Network:
    if isinstance(settings, Attend):
        return ShowAttendTell(settings, features, words, vector_width, glimpse)
    return MeshedMemory(settings, features, words, vector_width)
