"""Time and memory against the length of the texts: python benchmarks/long_texts.py [MODEL]

Both the training step and the search take 20 images. No beam may end before its last step.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import torch
from tabulate import tabulate
from timing import Work, new_process, peak_bytes

from showtell.config.catalog import Catalog
from showtell.datasets.words import EOS, SPECIALS, UNK
from showtell.hardware.devices import CPU
from showtell.hardware.kernels import for_inference, for_training
from showtell.hardware.machine import keep_freed_memory
from showtell.nets.build import build_net
from showtell.nets.protocol import Captions, Images, Trainable
from showtell.search.beam import TopK, beam_search

LENGTHS = (25, 50, 100, 200)
IMAGES = 20
WORDS = 1000
ROWS = (17, 384)


def net_and_images(model: str) -> tuple[Trainable, Images]:
    torch.manual_seed(0)
    net = build_net(Catalog().model(model).network, ROWS[1], WORDS)
    return net, Images.pad(np.random.default_rng(0).random((IMAGES, *ROWS), np.float32))


def training_step(model: str, length: int) -> Work:
    net, images = net_and_images(model)
    net = for_training(net, CPU)
    ids = np.random.default_rng(0).integers(len(SPECIALS), WORDS, (IMAGES, 1, length))
    captions = Captions.pad(ids.tolist())

    def step() -> None:
        torch.nn.functional.cross_entropy(net(images, captions).logits, captions.targets).backward()

    return step


def search(model: str, length: int) -> Work:
    net, images = net_and_images(model)
    net = for_inference(net, CPU, "float32")
    how = {"beam": 5, "steps": length, "no_repeat": 4, "selector": TopK([UNK, EOS])}
    return lambda: beam_search(net, images, count=IMAGES, device=CPU, **how)


def measure(set_up: Callable[[str, int], Work], model: str) -> list[str]:
    """For each length, the processor's time and the peak of this process's memory."""
    torch.set_num_threads(1)
    keep_freed_memory()
    set_up(model, 5)()
    found = []
    for length in LENGTHS:
        work = set_up(model, length)
        began = time.process_time()
        work()
        found.append(f"{time.process_time() - began:.2f} s, {peak_bytes() / 1e9:.2f} GB")
    return found


def main(model: str = "m2-small") -> None:
    rows = []
    for set_up in (training_step, search):
        with new_process() as process:
            rows.append([set_up.__name__, *process.submit(measure, set_up, model).result()])
    print(tabulate(rows, ["Words", *map(str, LENGTHS)], "github"))


if __name__ == "__main__":
    main(*sys.argv[1:])
