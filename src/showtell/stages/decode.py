"""Beam search over a split."""

from collections import Counter
from itertools import cycle
from pathlib import Path

import torch

from showtell.decoding.stored import caption_stored
from showtell.errors import ShowtellError
from showtell.hardware.devices import claim_device, describe
from showtell.io.files import read_json, write_arrays, write_json
from showtell.model_folder.folder import ModelFolder
from showtell.vision.store import Store


def run(
    split: str,
    trained: Path,
    captions: Path,
    features: list[Path],
    detections: Path | None,
    device: str,
    out: Path,
    attention: Path,
) -> None:
    stores, found = [*map(Store, features)], Store(detections) if detections else None
    images = read_json(captions)["images"]
    listed = [item for item in images if item["split"] == split]
    every = [*stores, *filter(None, [found])]
    items = [item for item in listed if all(item["name"] in store.index for store in every)]
    if not items:
        raise ShowtellError(f"{captions.parent.name} has no usable image in its {split} split.")
    folder, names = ModelFolder.open(trained), [item["name"] for item in items]
    with claim_device(device) as claimed:
        # The page shows the attention of these very captions.
        explain = split == "test" and any(item["captions"] for item in items)
        style, written = caption_stored(folder, names, stores, found, claimed, explain)
        decoded: list[dict] = []
        arrays: dict[str, object] = {}
        for i, c in enumerate(written):
            text = {"caption": c.text, "words": c.words, "ended": c.ended, "unmet": c.unmet}
            decoded.append({"name": names[i], "id": items[i]["id"], "log_prob": c.log_prob} | text)
            if explain:
                shown = {"attention": c.attention, "boxes": c.boxes, "gates": c.gates}
                arrays |= {f"{key} {i}": x for key, x in shown.items() if x is not None}
        facts = {"device": describe(claimed), "torch": torch.__version__}
    pairs = zip(folder.networks(), cycle(stores))
    warnings = [warning for one, store in pairs for warning in one.card.unread_rows(store)]
    write_arrays(attention, arrays)
    about = {"style": style, "warnings": warnings, "skipped_images": len(listed) - len(items)}
    skipped = (i["split"] for i in images if not all(i["name"] in s.index for s in stores))
    write_json(
        out, {"captions": decoded, "facts": facts, "skipped_in_any_split": Counter(skipped)} | about
    )
