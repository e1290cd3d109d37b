"""How fast are COCO's regions read? python benchmarks/loader.py SCRATCH

Times the trainer's loader alone, on batches of 50 images of 50 × 2048 from a 1.6 GB store. Put
SCRATCH on the disk that the features will be on.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np

from showtell.io.streams import batched, prefetched
from showtell.nets.protocol import Images
from showtell.vision.identity import ExtractorId
from showtell.vision.store import Store, write_store

IMAGES = 8000
SHAPE = (50, 2048)
EPOCH_GIGABYTES = 113  # of m2-paper, which reads an image once for each caption


def main(scratch: str) -> None:
    path = Path(scratch, "regions.h5")
    rng = np.random.default_rng(0)
    names = [*map(str, range(IMAGES))]
    rows = {"features": rng.random(SHAPE).astype(np.float16)}
    counts = [SHAPE[0]] * IMAGES
    arrays = ((name, rows) for name in names)
    write_store(path, {name: name for name in names}, counts, arrays, ExtractorId())
    store = Store(path)
    gigabytes = IMAGES * rows["features"].nbytes / 1e9
    readers = {
        "h5py": lambda batch: Images.pad([store.read(name) for name in batch]),
        "ours": lambda batch: Images.pad(store.read_batch(batch, SHAPE[0])),
    }
    print(f"{'reader':8}{'threads':>8}{'disk GB/s':>11}{'cached GB/s':>13}{'s an epoch':>12}")
    for reader, threads in [("h5py", 1), ("h5py", 4), ("ours", 1), ("ours", 2), ("ours", 4)]:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        rates = []
        for _ in range(2):
            began = time.perf_counter()
            batches = batched(rng.permutation(names), 50)
            for _ in prefetched(readers[reader], batches, threads=threads):
                pass
            rates.append(gigabytes / (time.perf_counter() - began))
        disk, cached = rates
        print(f"{reader:8}{threads:8}{disk:11.2f}{cached:13.2f}{EPOCH_GIGABYTES / disk:12.0f}")
    path.unlink()


if __name__ == "__main__":
    main(*sys.argv[1:])
