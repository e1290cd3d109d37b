"""Fits a trained model's confidence, and what it finds unfamiliar. No weight changes."""

import logging
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from showtell.decoding.generator import CaptionGenerator
from showtell.decoding.results import Split
from showtell.decoding.signals import Signals, known_ids
from showtell.errors import counted
from showtell.io.progress import Progress
from showtell.io.streams import batched
from showtell.metrics.cider import CiderD
from showtell.metrics.reliability import GOOD
from showtell.metrics.tokens import grouped_tokens
from showtell.model_folder.confidence import Confidence, ExpectedWords, Odds
from showtell.model_folder.familiarity import Familiarity, descriptions
from showtell.model_folder.folder import Card, ModelFolder
from showtell.vision.store import Store

MOST_TRAINING = 10_000  # these two bound the time, and more would add little
MOST_VALIDATION = 1000
FEW_VALIDATION = 50
HELD_OUT = 200  # the items that the limit of the familiar should rest on
BATCH = 64

Item = dict[str, Any]  # of a manifest

log = logging.getLogger(__name__)


def fit_confidence(
    folder: ModelFolder, captions: Path, stores: Sequence[Store], device: torch.device
) -> Confidence | None:
    """`stores` has one for each network. None if there is nothing to fit it on."""
    training, validation = _items(folder, captions, stores)
    if not validation:
        log.warning("warning: no confidence: the model was trained on every validation image")
        return None
    if len(validation) < FEW_VALIDATION:
        count = counted(len(validation), "validation image")
        log.info("its confidence is rough, as it rests on %s", count)
    limits = [network.card.settings.text.captions_per_image for network in folder.networks()]
    taught = _references(training, folder.card, min(filter(None, limits), default=None))
    photos, words = _fit_to_training(folder, stores[0], training, taught, validation)

    generator = CaptionGenerator(folder, device, folder.card.settings.decode.precision)
    signals, written = _captioned(generator, generator.signals(photos, words), stores, validation)
    references = _references(validation, folder.card)
    # CIDEr weighs words by how rare they are, which a handful of images cannot tell.
    cider = CiderD((references + taught)[: max(len(references), FEW_VALIDATION)])
    pairs = zip(written, references, strict=True)
    scores = np.array([cider.scores([caption], group)[0] for caption, group in pairs])
    return Confidence(photos, words, Odds.fit(signals, scores, scores >= GOOD))


def _items(
    folder: ModelFolder, captions: Path, stores: Sequence[Store]
) -> tuple[list[Item], list[Item]]:
    """Those of training that the model learnt from, and those of validation that it did not."""
    indexes = [store.index for store in stores]
    training = Split(captions, "train", indexes)
    validation = Split(captions, "val", indexes)
    left_out = {*training.training_copies(stores)}
    left_out |= {*validation.seen_in_training(stores, folder.trained_on)}

    def drawn(split: Split, most: int) -> list[Item]:
        usable = [i for i in split.items if i["captions"] and i["name"] not in left_out]
        return random.Random(0).sample(usable, min(most, len(usable)))

    return drawn(training, MOST_TRAINING), drawn(validation, MOST_VALIDATION)


def _references(items: list[Item], card: Card, most: int | None = None) -> list[list[list[str]]]:
    groups = [item["captions"][:most] for item in items]
    tokens = grouped_tokens(groups, card.language, tokenized=card.wording == "tokens")
    return [[caption.split() for caption in group] for group in tokens]


def _fit_to_training(
    folder: ModelFolder,
    store: Store,
    training: list[Item],
    references: list[list[list[str]]],
    validation: list[Item],
) -> tuple[Familiarity, ExpectedWords]:
    has_summary = folder.networks()[0].card.extractor.has_summary
    found = [descriptions(store.read_item(i["name"]), has_summary) for i in training + validation]
    # Up to a fifth of the training items stand in for the validation items that are lacking.
    spared = min(max(HELD_OUT - len(validation), 0), len(training) // 5)
    fitted = len(training) - spared
    photos = Familiarity.fit(np.concatenate(found[:fitted], axis=1), found[fitted:])
    coordinates = np.array([photos.coordinates(item) for item in found[: len(training)]])
    vocabulary = folder.vocabulary
    ids = [[known_ids(caption, vocabulary) for caption in group] for group in references]
    return photos, ExpectedWords.fit(coordinates, ids, len(vocabulary))


def _captioned(
    generator: CaptionGenerator, signals: Signals, stores: Sequence[Store], items: list[Item]
) -> tuple[np.ndarray, list[Sequence[str]]]:
    """The signals of each item's caption, and its words as they are scored."""
    torch.manual_seed(generator.folder.card.settings.seed)  # hard attention may sample
    rows = []
    written = []
    progress = Progress("calibrating", len(items), "images")
    for batch in batched(items, BATCH):
        features = [[store.read_item(item["name"]) for item in batch] for store in stores]
        for item, caption in zip(features[0], generator.generate(features), strict=True):
            rows.append(signals.of(item, [caption])[0])
            written.append(generator.as_scored(caption.words))
        progress.advance(len(batch))
    return np.concatenate(rows), written
