"""Captions for the images of a feature store."""

from collections.abc import Iterator, Sequence

import torch

from showtell.decoding.writer import Caption, Writer, detected_wishes, with_boxes
from showtell.folder import ModelFolder
from showtell.store import Store
from showtell.streams import batched, prefetched

BEAMS_AT_ONCE = {"cpu": 320, "cuda": 1280}
CONSTRAINED_STATES = 8  # about; each has a beam of its own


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
    wishes = {}
    if rule and detections:
        wishes = {name: detected_wishes(detections.rows(name), rule) for name in names}
    wanted = sorted({w for one in wishes.values() for ps in one.values() for p in ps for w in p})
    writer = Writer(folder, device, settings.precision, wanted)
    torch.manual_seed(folder.card.settings.seed)  # hard attention may sample

    def load(batch: list[str]) -> tuple[list[str], list[list]]:
        return batch, [[store.read(name) for name in batch] for store in stores]

    beams = settings.beam * (CONSTRAINED_STATES if rule else 1)
    batches = batched(names, max(1, BEAMS_AT_ONCE[device.type] // beams))
    for batch, features in prefetched(load, batches):
        captions = writer.write(
            features,
            explain=explain,
            wishes=[wishes[name] for name in batch] if rule else (),
            needed=rule.needed if rule else 0,
        )
        if explain:
            captions = [*map(with_boxes, captions, (stores[0].read(n, "boxes") for n in batch))]
        yield from captions
