"""Count the operators that each step would dispatch on a GPU: python benchmarks/operators.py

At the papers' sizes a GPU waits for its host, so a step's time follows these counts. They need no
GPU: CPU tensors take the branches that a GPU's would. Counts do not depend on a layer's width, so
the networks are narrow. `--by-name` lists the operators.
"""

import argparse
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parents[1] / "src"))

import torch
import workloads
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from showtell.hardware import kernels
from showtell.hardware.devices import CPU

NARROW = {
    "m2": {"network": {"width": 16, "feedforward": 16}},
    "soft": {"network": {"embedding": 16, "lstm": 16, "attention_width": 16}},
}
STEPS = {
    "M2 beam 5, 20 steps": partial(workloads.search, "m2", 10),
    "M2 cross-entropy step": partial(workloads.training_step, "m2", "xe"),
    "M2 self-critical step": partial(workloads.training_step, "m2", "scst"),
    "Soft attention beam 5, 20 steps": partial(workloads.search, "soft", 10),
    "Soft attention step": partial(workloads.training_step, "soft", "xe"),
}
# These launch nothing, though their schemas do not say that they are views.
IDLE = {"_unsafe_view", "empty", "empty_like", "new_empty", "promote_types"}


class Operators(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.working: Counter[str] = Counter()  # each launches a kernel, or a few
        self.views: Counter[str] = Counter()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket.__name__
        if operator.namespace == "aten":
            counts = self.views if operator.is_view or name in IDLE else self.working
            counts[name] += 1
        return operator(*args, **(kwargs or {}))


def _fused_dropout(x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    return torch.native_dropout(x, p, True)[0] if training and p else x


def _float32_layer_norm(x: Tensor, shape, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return torch.layer_norm(x.to(weight.dtype), shape, weight, bias, eps)


@contextmanager
def as_on_a_gpu() -> Iterator[None]:
    """Our own code's branches for a GPU, and torch's where they change the count."""
    functional = torch.nn.functional
    with ExitStack() as stack:
        for change in (
            patch.dict(os.environ, SHOWTELL_PLAIN="1"),
            patch.object(Tensor, "is_cuda", True),
            patch.object(kernels, "sdpa_kernel", lambda _: nullcontext()),  # keeps a fused kernel
            patch.object(kernels, "has_bfloat16", lambda _: True),
            patch.object(functional, "dropout", _fused_dropout),
            patch.object(functional, "layer_norm", _float32_layer_norm),  # as CUDA's autocast does
        ):
            stack.enter_context(change)
        yield


def count(step: str, precision: str) -> Operators:
    rows = {"m2": (50, 16), "soft": (196, 16)}
    with as_on_a_gpu(), patch.multiple(workloads, SIZES=NARROW, ROWS=rows, WORDS=2000):
        work = STEPS[step](CPU, precision)
        work()  # the first step also sets up the optimiser
        with Operators() as operators:
            work()
    return operators


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="choose the steps whose names hold them")
    parser.add_argument("--by-name", action="store_true")
    options = parser.parse_args()
    print(f"torch {torch.__version__}")
    print(f"{'step':34}{'precision':10}{'operators':>10}{'without views':>15}")
    for step, precision in product(STEPS, kernels.DTYPES):
        if options.words and not any(word in f"{step} {precision}" for word in options.words):
            continue
        found = count(step, precision)
        working = found.working.total()
        print(f"{step:34}{precision:10}{working + found.views.total():10}{working:15}", flush=True)
        if options.by_name:
            for counts in (found.working, found.views):
                print("   ", ", ".join(f"{name} {n}" for name, n in counts.most_common()))


if __name__ == "__main__":
    main()
