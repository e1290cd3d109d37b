"""How the processes of one run share a step, and agree. All of it also works for one process."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

T = TypeVar("T")


def size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if size() > 1 else 0


def leads() -> bool:
    """The first process alone writes files."""
    return rank() == 0


def my_part(items: Sequence[T]) -> Sequence[T]:
    """It may be empty."""
    return items[rank() :: size()]


def add_up(values: Tensor) -> Tensor:
    """In place, over all processes. Each of them must call this at the same point."""
    if size() > 1:
        dist.all_reduce(values)
    return values


def any_says(flag: bool) -> bool:
    return bool(add_up(torch.tensor([int(flag)]))) if size() > 1 else flag


def wait_for_all() -> None:
    any_says(False)


def joined(captions: Sequence[list[int]], count: int, steps: int) -> list[list[int]]:
    """All `count` captions, from each process's for its `my_part` of the images."""
    table = torch.zeros(count, 1 + steps, dtype=torch.long)  # a length, and then the words
    for place, ids in zip(my_part(range(count)), captions, strict=True):
        table[place, : 1 + len(ids)] = torch.tensor([len(ids), *ids])
    return [ids[:length] for length, *ids in add_up(table).tolist()]


def averaging_gradients(module: nn.Module) -> nn.Module:
    if size() == 1:
        return module
    # A network may leave weights unused, as M2 does with `memory: 0`.
    return DistributedDataParallel(module, find_unused_parameters=True)


def seed_step(seed: int, step: int) -> None:
    """Each process gets its own dropout and samples, and none needs its random state saved."""
    torch.manual_seed(int(np.random.SeedSequence([seed, step, rank()]).generate_state(1)[0]))
