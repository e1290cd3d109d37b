"""Beam search over a split."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from showtell.compute import claim_device, describe
from showtell.decoding import Caption, Writer, detected_wishes, with_boxes
from showtell.errors import ShowtellError
from showtell.files import read_json, write_json
from showtell.folder import ModelFolder
from showtell.progress import Progress, batched, prefetched
from showtell.store import Store


def caption_stored(
    folder: ModelFolder,
    names: Sequence[str],
    stores: Sequence[Store],
    detections: Store | None,
    device: torch.device,
    explain: bool = False,
) -> Iterator[Caption]:
    """`stores` has one store for all the model's networks, or one for each."""
    settings, networks = folder.card.settings.decode, folder.networks()
    stores = [*stores] * len(networks) if len(stores) == 1 else stores
    for network, store in zip(networks, stores, strict=True):
        network.check_features(store.extractor, store.width)
    rule = settings.constraints if detections else None
    wishes = (
        {n: detected_wishes(detections.rows(n), rule) for n in names} if rule and detections else {}
    )
    wanted = sorted({w for one in wishes.values() for ps in one.values() for p in ps for w in p})
    writer = Writer(folder, device, settings.precision, wanted)
    torch.manual_seed(folder.card.settings.seed)  # hard attention may sample

    def load(batch: list[str]) -> tuple[list[str], list[list]]:
        return batch, [[store.read(name) for name in batch] for store in stores]

    size = max(1, (1280 if device.type == "cuda" else 320) // settings.beam // (8 if rule else 1))
    for batch, features in prefetched(load, batched(names, size)):
        captions = writer.write(
            features,
            explain=explain,
            wishes=[wishes[name] for name in batch] if rule else (),
            needed=rule.needed if rule else 0,
        )
        if explain:
            captions = [*map(with_boxes, captions, (stores[0].read(n, "boxes") for n in batch))]
        yield from captions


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
