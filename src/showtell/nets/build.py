"""The network that a model's settings name."""

from showtell.config.model import Attend, Meshed
from showtell.nets.attend import ShowAttendTell
from showtell.nets.meshed import MeshedMemory

Net = ShowAttendTell | MeshedMemory


def build_net(
    settings: Attend | Meshed, features: int, words: int, vector_width: int | None = None
) -> Net:
    if isinstance(settings, Attend):
        return ShowAttendTell(settings, features, words, vector_width)
    return MeshedMemory(settings, features, words, vector_width)
