"""Going on with smaller batches when memory runs out."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch

from showtell.errors import ShowtellError

T = TypeVar("T")

log = logging.getLogger(__name__)


def is_out_of_memory(error: BaseException) -> bool:
    """On a CPU, torch raises a plain RuntimeError."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return isinstance(error, RuntimeError) and "allocate memory" in str(error)


@dataclass
class Halving:
    """Halves a batch that does not fit, and keeps later ones as small."""

    remedy: str  # for when even one image does not fit on a GPU
    share: float = 1.0  # of the size that callers ask for

    def run(self, work: Callable[[slice], list[T]], count: int, size: int) -> list[T]:
        """The results for `count` images. `work` gives one for each image of a slice."""
        results: list[T] = []
        while len(results) < count:
            start = len(results)
            taken = min(max(1, round(self.share * size)), count - start)
            try:
                results += work(slice(start, start + taken))
            except (RuntimeError, MemoryError) as error:
                if taken == 1 and isinstance(error, torch.OutOfMemoryError):
                    raise ShowtellError(
                        f"the GPU ran out of memory on a single image. {self.remedy}, or use a GPU "
                        "with more free memory."
                    ) from None
                if taken == 1 or not is_out_of_memory(error):
                    raise  # a cluster's job is then submitted again with more memory
                self.share = (taken // 2) / size
                log.info("memory ran out at %d images, so %d go at once", taken, taken // 2)
        return results
