"""Beam search over a split."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import torch

from showtell.cache.costs import with_extraction
from showtell.config.network_file import load_class
from showtell.datasets.items import photos_of_all
from showtell.decoding.results import Split
from showtell.decoding.stored import caption_stored
from showtell.hardware.devices import claim_device, describe
from showtell.model_folder.folder import ModelFolder
from showtell.model_folder.trained_on import TrainedOn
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
    networks: Sequence[str] = (),
    trained_elsewhere: bool = False,
) -> None:
    stores = [*map(Store, features)]
    found = Store(detections) if detections else None
    # The detector may have seen this split alone.
    about = Split(captions, split, [store.index for store in stores]).about
    every = [*stores, *filter(None, [found])]
    images = Split(captions, split, [store.index for store in every])
    folder = ModelFolder.open(trained, [*map(load_class, networks)])
    # The page shows the attention of these very captions.
    explain = split == "test" and any(item["captions"] for item in images.items)
    with claim_device(device) as claimed:
        style, written, cost, warnings = caption_stored(
            folder, images.names, stores, found, claimed, explain
        )
    arrays = {
        f"{key} {i}": x
        for i, c in enumerate(written)
        for key in ("attention", "boxes", "gates", "places")
        if explain and (x := getattr(c, key)) is not None
    }
    trained_on = folder.trained_on
    copies = images.training_copies(stores)
    if not trained_on.complete and not trained_elsewhere:
        # Before models listed their photos, they were trained on the copies too.
        digests = [store.digests_by_name() for store in stores]
        photos = photos_of_all(copies)
        trained_on = TrainedOn.of(by_name.get(name, "") for by_name in digests for name in photos)
        copies = []
    elif not trained_on.complete:
        warnings.append(
            "This model, or one that it comes from, does not say which photos it was trained on. "
            "If any of them are in this split, its scores are too high."
        )
    warnings += folder.card.other_window(stores)
    pairs = zip(folder.networks(), cycle(stores))
    keys = ("log_prob", "words", "ended", "unmet", "confidence", "unfamiliar")
    images.write(
        [{"caption": c.text} | {key: getattr(c, key) for key in keys} for c in written],
        out,
        attention,
        arrays,
        facts={"device": describe(claimed), "torch": torch.__version__},
        style=style,
        warnings=warnings
        + [warning for network, store in pairs for warning in network.card.unread_rows(store)],
        cost=with_extraction(cost, {store.path: store.rows_key for store in stores}),
        skipped_in_any_split=about["skipped_in_any_split"],
        training_copies=copies,
        seen_in_training=images.seen_in_training(stores, trained_on),
    )
