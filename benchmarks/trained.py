"""Time a trained model's search, early exit included: python benchmarks/trained.py MODEL STORE

It captions the store's first 50 images, ten at a time, in each precision that the hardware has.
`--rows 50` repeats each image's rows up to that number, as a stand-in for the paper's regions.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from speed import precisions
from timing import mean_seconds

from showtell.decoding.generator import Caption, CaptionGenerator
from showtell.hardware.devices import describe, pick_device
from showtell.hardware.machine import keep_freed_memory
from showtell.io.streams import batched
from showtell.model_folder.folder import ModelFolder
from showtell.vision.store import Store

IMAGES = 50
BATCH = 10


def caption_all(generator: CaptionGenerator, arrays: list) -> list[Caption]:
    members = len(generator.members)
    return [c for batch in batched(arrays, BATCH) for c in generator.generate([batch] * members)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("store", type=Path)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    keep_freed_memory()
    device = pick_device(options.device)
    store = Store(options.store)
    arrays = [store.read(name) for name in store.names[:IMAGES]]
    arrays = [np.resize(rows, (options.rows or len(rows), store.width)) for rows in arrays]
    print(describe(device))
    for precision in precisions(device):
        generator = CaptionGenerator(ModelFolder.open(options.model), device, precision)
        work = partial(caption_all, generator, arrays)
        length = sum(len(caption.words) for caption in work()) / len(arrays)
        seconds = mean_seconds(work, device, 5) * BATCH / len(arrays)
        print(f"{precision}: {seconds:.3f} s for {BATCH} images; {length:.1f} words a caption")


if __name__ == "__main__":
    main()
