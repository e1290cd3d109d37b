"""Captions for the images of a feature store."""

from collections.abc import Sequence

import torch

from showtell.cache.costs import parameters
from showtell.datasets.items import photos_of
from showtell.decoding.generator import Caption, CaptionGenerator
from showtell.decoding.options import Options
from showtell.errors import some
from showtell.figures.attention import Style
from showtell.io.progress import Progress
from showtell.io.streams import batched, prefetched
from showtell.model_folder.folder import ModelFolder
from showtell.search.phrases import detected_phrases
from showtell.vision.store import Store


def caption_stored(
    folder: ModelFolder,
    names: Sequence[str],
    stores: Sequence[Store],
    detections: Store | None,
    device: torch.device,
    explain: bool = False,
) -> tuple[Style, list[Caption], dict[str, float], list[str]]:
    """Caption these images. `stores` has one store for each network, or one for them all.

    Also says how to draw attention, what an image cost, and what to warn of.
    """
    settings = folder.card.settings.decode
    networks = folder.networks()
    stores = [*stores] * len(networks) if len(stores) == 1 else stores
    for network, store in zip(networks, stores, strict=True):
        network.check_features(store.extractor, store.width)
    rule = settings.constraints if detections else None
    required = {
        name: detected_phrases([*map(detections.rows, photos_of(name))], rule)
        for name in names
        if rule and detections
    }
    forms = [form for phrases in required.values() for name in phrases for form in phrases[name]]
    wanted = sorted({word for form in forms for word in form})
    generator = CaptionGenerator(folder, device, settings.precision, wanted)
    torch.manual_seed(folder.card.settings.seed)  # hard attention may sample

    def load(batch: list[str]) -> tuple[list[str], list[list]]:
        return batch, [[store.read_item(name) for name in batch] for store in stores]

    captions: list[Caption] = []
    progress = Progress("decoding", len(names), "images")
    needed = rule.needed if rule else 0
    readers = zip(generator.nets, stores, strict=True)
    rows = [store.most_rows(names, net.rows) for net, store in readers]
    batches = batched(names, generator.images_at_once(rows, settings.beam))
    for batch, features in prefetched(load, batches):
        phrases = [required[name] for name in batch] if rule else ()
        found = generator.generate(features, Options(attention=explain), phrases, needed)
        boxes = (stores[0].read_item(name, "boxes") for name in batch)
        captions += map(generator.with_boxes, found, boxes)
        progress.advance(len(batch))
    modules = [*generator.nets, *([generator.tower.tower] if generator.tower else [])]
    cost = {"parameters": parameters(*modules), "seconds": progress.seconds / len(names)}
    warnings = [*generator.warnings]
    if larger := [name for name in names if len(photos_of(name)) > folder.card.photos]:
        warnings.append(
            f"{len(larger)} items have more photos than the {folder.card.photos} that the model "
            f"was trained on at most: {some(larger, 2)}."
        )
    return generator.style, captions, cost, warnings
