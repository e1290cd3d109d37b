"""Beam search over a split."""

from pathlib import Path

import torch

from showtell.decoding.stored import caption_stored
from showtell.devices import claim_device, describe
from showtell.errors import ShowtellError
from showtell.files import read_json, write_json
from showtell.folder import ModelFolder
from showtell.progress import Progress
from showtell.store import Store


def run(
    split: str,
    model: Path,
    captions: Path,
    features: list[Path],
    detections: Path | None,
    device: str,
    out: Path,
) -> None:
    stores, found = [*map(Store, features)], Store(detections) if detections else None
    listed = [item for item in read_json(captions)["images"] if item["split"] == split]
    every = [*stores, *filter(None, [found])]
    items = [item for item in listed if all(item["name"] in store.index for store in every)]
    if not items:
        raise ShowtellError(f"{captions.parent.name} has no usable image in its {split} split.")
    with claim_device(device) as claimed:
        names = [item["name"] for item in items]
        written = caption_stored(ModelFolder.open(model), names, stores, found, claimed)
        decoded = [
            {
                "name": item["name"],
                "id": item["id"],
                "caption": c.text,
                "ended": c.ended,
                "unmet": c.unmet,
            }
            for c, item in zip(
                Progress("decoding", len(names), "images").over(written), items, strict=True
            )
        ]
        facts = {
            "skipped_images": len(listed) - len(items),
            "device": describe(claimed),
            "torch": torch.__version__,
        }
    write_json(out, {"captions": decoded, "facts": facts})
