"""Captions for the images of a feature store."""

from collections.abc import Sequence

import torch

from showtell.cache.costs import parameters
from showtell.decoding.generator import Caption, CaptionGenerator, with_boxes
from showtell.decoding.options import Options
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
    required = {n: detected_phrases(detections.rows(n), rule) for n in names if rule and detections}
    forms = [form for phrases in required.values() for name in phrases for form in phrases[name]]
    wanted = sorted({word for form in forms for word in form})
    generator = CaptionGenerator(folder, device, settings.precision, wanted)
    torch.manual_seed(folder.card.settings.seed)  # hard attention may sample

    def load(batch: list[str]) -> tuple[list[str], list[list]]:
        return batch, [[store.read(name) for name in batch] for store in stores]

    captions: list[Caption] = []
    progress = Progress("decoding", len(names), "images")
    needed = rule.needed if rule else 0
    rows = [max(map(store.count, names), default=1) for store in stores]
    batches = batched(names, generator.images_at_once(rows, settings.beam))
    for batch, features in prefetched(load, batches):
        phrases = [required[name] for name in batch] if rule else ()
        found = generator.generate(features, Options(attention=explain), phrases, needed)
        captions += map(with_boxes, found, (stores[0].read(name, "boxes") for name in batch))
        progress.advance(len(batch))
    modules = [*generator.nets, *([generator.tower.tower] if generator.tower else [])]
    cost = {"parameters": parameters(*modules), "seconds": progress.seconds / len(names)}
    return generator.style, captions, cost, generator.warnings
