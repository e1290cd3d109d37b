"""The two training stages, assembled from a corpus, a store and a model's settings."""

from collections.abc import Callable
from functools import partial

import numpy as np

from showtell.config.model import Attend, Train
from showtell.errors import ShowtellError
from showtell.folder import Card
from showtell.metrics.cider import CiderD
from showtell.metrics.ngrams import bleu, bleu_counts
from showtell.nets.build import Net
from showtell.nets.interface import Captions, Images
from showtell.search.beam import beam_search
from showtell.store import Store
from showtell.streams import batched, prefetched
from showtell.text import EOS, Vocabulary
from showtell.training.corpus import Batcher, Corpus, Plan
from showtell.training.loop import Course
from showtell.training.objectives import Batch, CrossEntropy, HardAttention, SelfCritical
from showtell.training.schedule import epoch_count, learning_rate, make_optimizer

VALIDATION_BATCH = 64


def cross_entropy(net: Net, card: Card, corpus: Corpus, store: Store) -> Course:
    settings, network = card.settings.train, net.settings
    hard = isinstance(network, Attend) and network.attention == "hard"
    load = _loader(net, corpus, store, settings.samples if hard else 1)
    validate = _validator(
        corpus, store, settings.beam, card.steps("auto"), settings.select_by == "bleu"
    )
    batcher = Batcher(corpus, store.index, settings.batching, settings.batch, card.settings.seed)
    epochs = epoch_count(settings, len(batcher))
    width = network.lstm if isinstance(network, Attend) else network.width
    objective = (HardAttention if hard else CrossEntropy)(settings)
    return Course(
        stage="xe",
        objective=objective.to(next(net.parameters()).device),
        batcher=batcher,
        load=load,
        optimizer=make_optimizer(net, settings),
        rate=learning_rate(settings, epochs * len(batcher), width),
        validate=validate,
        select_by=settings.select_by,
        epochs=epochs,
        patience=settings.patience,
        precision=settings.precision,
        average=settings.average,
        clip=settings.clip,
    )


def self_critical(net: Net, card: Card, corpus: Corpus, store: Store) -> Course:
    settings = card.settings.scst
    steps = card.steps(settings.steps)
    references = {name: corpus.references[name] for name in corpus.images}
    batcher = Batcher(corpus, store.index, "whole", settings.batch, card.settings.seed)
    descent = Train(rate=settings.rate, schedule=settings.schedule)
    return Course(
        stage="scst",
        objective=SelfCritical(settings, steps, Vocabulary(corpus.words), references),
        batcher=batcher,
        load=_loader(net, corpus, store, copies=1 if settings.cross_entropy else 0),
        optimizer=make_optimizer(net, descent),
        rate=learning_rate(descent, settings.epochs * len(batcher), width=1),
        validate=_validator(corpus, store, settings.beam, steps),
        select_by="cider",
        epochs=settings.epochs,
        patience=settings.patience,
        precision=settings.precision,
        average=settings.average,
    )


def _images(net: Net, store: Store, names: list[str]) -> Images:
    images = Images.pad([store.read(name) for name in names], net.settings.rows)
    return images.to(next(net.parameters()).device)


def _loader(net: Net, corpus: Corpus, store: Store, copies: int) -> Callable[[Plan], Batch]:
    """Reads a step's features from disk, with each of its captions `copies` times."""
    _present(corpus.images, store, "train")

    def load(plan: Plan) -> Batch:
        names = [corpus.images[image] for image, _ in plan]
        images = _images(net, store, names)
        ids = [[corpus.captions[image][n] for n in numbers] * copies for image, numbers in plan]
        return Batch(names, images, Captions.pad(ids).to(images.mask.device) if copies else None)

    return load


def _present(names: list[str], store: Store, split: str) -> list[str]:
    if not (kept := [name for name in names if name in store.index]):
        raise ShowtellError(f"{store.path}: every image of the {split} split was skipped as bad.")
    return kept


def _validator(
    corpus: Corpus, store: Store, beam: int, steps: int, with_bleu: bool = False
) -> Callable[[Net], dict[str, float]]:
    names, vocabulary = _present(corpus.validation, store, "val"), Vocabulary(corpus.words)
    references = [[reference.split() for reference in corpus.references[name]] for name in names]
    cider = CiderD(references)

    def validate(net: Net) -> dict[str, float]:
        captions = []
        for images in prefetched(partial(_images, net, store), batched(names, VALIDATION_BATCH)):
            count, device = len(images.mask), images.mask.device
            found = beam_search(net, images, count=count, device=device, beam=beam, steps=steps)
            captions += [vocabulary.decode(i for i in best.ids if i != EOS) for (best,) in found]
        pairs = list(zip(captions, references, strict=True))
        scores = {"cider": sum(cider.scores([c], refs)[0] for c, refs in pairs) / len(pairs)}
        if with_bleu:
            counts = np.sum([bleu_counts(" ".join(c), [*map(" ".join, r)]) for c, r in pairs], 0)
            scores["bleu"] = float(bleu(counts, 4, penalty=False))
        return scores

    return validate
