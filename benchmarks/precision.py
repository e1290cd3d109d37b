"""What bfloat16 does to validation CIDEr. In a working folder that has the model:

python benchmarks/precision.py DATASET MODEL [PHOTOS]
"""

import sys
from pathlib import Path

from showtell.cache.paths import output
from showtell.config.data import Extractor
from showtell.decoding.generator import CaptionGenerator
from showtell.hardware.devices import CPU
from showtell.io.files import read_json
from showtell.metrics.scores import score, statistics
from showtell.model_folder.folder import ModelFolder
from showtell.vision.grids import Grid
from showtell.vision.photos import load_photo


def main(dataset: str, model: str, most: str = "1000") -> None:
    folder = ModelFolder.open(output("model", dataset=dataset, model=model))
    images = read_json(output("captions", dataset=dataset))["images"]
    items = [item for item in images if item["split"] == "val"][: int(most)]
    paths = read_json(output("photos", dataset=dataset))
    identity = folder.card.extractor
    first = None
    for rows in ("float32", "bfloat16"):
        settings = Extractor(**identity.settings | {"precision": rows})
        grid = Grid(settings, identity.locate(folder.path), CPU)
        found = grid([grid.prepare(load_photo(Path(paths[item["name"]][1]))) for item in items])
        for search in ("float32", "bfloat16"):
            written = CaptionGenerator(folder, CPU, search).generate(
                [[r["features"] for r in found]]
            )
            scores = score([c.text for c in written], [i["captions"] for i in items], ["cider"])
            cider = statistics(scores.counts)["CIDEr"]
            first = first or cider
            change = "{:+.3f} to {:+.3f}".format(*cider.against(first)["interval"])
            print(f"rows {rows:9} search {search:9} CIDEr {cider.value:.3f}, a change of {change}")


if __name__ == "__main__":
    main(*sys.argv[1:])
