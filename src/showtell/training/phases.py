"""The two training stages, assembled from a corpus, a store and a model's settings."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, zip_longest

import numpy as np
import torch
from torch import Tensor

from showtell.config.model import Train, epoch_count
from showtell.datasets.words import EOS, Vocabulary
from showtell.errors import ShowtellError
from showtell.hardware.memory import Halving
from showtell.io.streams import batched, prefetched
from showtell.metrics.bleu import bleu, bleu_counts
from showtell.metrics.cider import CiderD
from showtell.metrics.tokens import as_scored
from showtell.model_folder.folder import Card
from showtell.model_folder.neighbours import stored_embeddings
from showtell.nets.protocol import Captions, Images, Trainable, check_steps
from showtell.search.beam import Hypothesis, beam_search
from showtell.search.sizing import Shape, images_at_once
from showtell.training import team
from showtell.training.batches import Batcher, Corpus, Indices
from showtell.training.loop import Phase
from showtell.training.objectives import Batch, CrossEntropy, HardAttention, SelfCritical, Share
from showtell.training.schedule import learning_rate, make_optimizer, needs_total
from showtell.vision.store import Store

EXAMPLES = 5  # of the validation captions, for TensorBoard


def cross_entropy(net: Trainable, card: Card, corpus: Corpus, store: Store) -> Phase:
    settings = card.settings.train
    hard = net.hard_attention
    check_steps(net, card.steps("auto"), "text.max_words")
    load = _loader(net, corpus, store, settings.samples if hard else 1)
    validate = _validator(corpus, store, card, card.steps("auto"), settings.select_by == "bleu")
    batcher = Batcher(corpus, store, settings.batching, settings.batch, card.settings.seed)
    epochs = epoch_count(settings.epochs, len(batcher))
    objective = (HardAttention if hard else CrossEntropy)(settings)
    return Phase(
        stage="xe",
        objective=objective.to(next(net.parameters()).device),
        batcher=batcher,
        load=load,
        optimizer=make_optimizer(net, settings),
        rate=learning_rate(settings, epochs * len(batcher), net.width),
        validate=validate,
        select_by=settings.select_by,
        epochs=epochs,
        patience=settings.patience,
        precision=settings.precision,
        average=settings.average,
        mean_over=settings.mean_over,
        clip=settings.clip,
        drop_rows=settings.drop_rows,
        starts_trained=bool(card.settings.init_from),
        needs_total=needs_total(settings),
    )


def self_critical(net: Trainable, card: Card, corpus: Corpus, store: Store) -> Phase:
    settings = card.settings.scst
    check_steps(net, steps := card.steps(settings.steps), "scst.steps")
    references = {name: corpus.references[name] for name in corpus.images}
    embeddings = None
    if settings.neighbours:
        references = {name: references[name] for name in _present(corpus.images, store, "train")}
        embeddings = stored_embeddings(store, [*references])
    batcher = Batcher(corpus, store, "whole", settings.batch, card.settings.seed)
    scored = partial(as_scored, language=corpus.language, wording=corpus.wording)
    vocabulary = Vocabulary(corpus.words)
    descent = Train(rate=settings.rate, schedule=settings.schedule)
    return Phase(
        stage="scst",
        objective=SelfCritical(settings, steps, vocabulary, references, scored, embeddings),
        batcher=batcher,
        load=_loader(net, corpus, store, copies=1 if settings.cross_entropy else 0),
        optimizer=make_optimizer(net, descent),
        rate=learning_rate(descent, settings.epochs * len(batcher), width=1),
        validate=_validator(corpus, store, card, steps),
        select_by="cider",
        epochs=settings.epochs,
        patience=settings.patience,
        precision=settings.precision,
        average=settings.average,
        mean_over="images",
        drop_rows=settings.drop_rows,
        starts_trained=True,
        needs_total=needs_total(descent),
    )


def _images(net: Trainable, store: Store, names: list[str]) -> Images:
    images = Images.pad(store.read_items(names, net.rows))
    return images.to(next(net.parameters()).device)


def _last_rows(net: Trainable, store: Store, names: list[str]) -> Tensor:
    """[B, photos]: where each photo of an item ends. An item with fewer is padded with -1."""
    ends = [accumulate(store.row_counts(name, net.rows)) for name in names]
    return torch.tensor([*zip_longest(*ends, fillvalue=0)]).T - 1


def _loader(
    net: Trainable, corpus: Corpus, store: Store, copies: int
) -> Callable[[Indices], Batch]:
    """Reads this process's part of a step from disk, with each caption `copies` times."""
    _present(corpus.images, store, "train")

    def load(step: Indices) -> Batch:
        indices = list(team.my_part(step))
        share = Share(*(_counts(corpus, indices) / _counts(corpus, step)).tolist())
        # A process with no part must still join the backward pass. Its share is 0.
        indices = indices or step[:1]
        names = [corpus.images[image] for image, _ in indices]
        images = _images(net, store, names)
        ids = [[corpus.captions[image][n] for n in numbers] * copies for image, numbers in indices]
        captions = Captions.pad(ids).to(images.mask.device) if copies else None
        return Batch(names, images, captions, share, _last_rows(net, store, names))

    return load


def _counts(corpus: Corpus, indices: Indices) -> np.ndarray:
    """Of images, captions and words."""
    lengths = [len(corpus.captions[image][n]) for image, numbers in indices for n in numbers]
    return np.array([len(indices), len(lengths), sum(lengths)])


def _present(names: list[str], store: Store, split: str) -> list[str]:
    if not (kept := [name for name in names if name in store]):
        raise ShowtellError(f"{store.path}: every image of the {split} split was skipped as bad.")
    return kept


def _validator(
    corpus: Corpus, store: Store, card: Card, steps: int, with_bleu: bool = False
) -> Callable[[Trainable], tuple[dict[str, float], dict[str, str]]]:
    settings = card.settings.train
    names = _present(corpus.validation, store, "val")
    vocabulary = Vocabulary(corpus.words)
    references = [[reference.split() for reference in corpus.references[name]] for name in names]
    cider = CiderD(references)
    penalty = settings.length_penalty or 0
    network = card.settings.network
    rows = store.most_rows(names, network.rows if network else None)
    shape = Shape(network, rows, store.width, len(vocabulary))
    halving = Halving("Lower `train.beam`")

    def search(net: Trainable, batch: Images, part: slice) -> list[list[Hypothesis]]:
        images = Images(batch.features[part], batch.mask[part])
        return beam_search(
            net,
            images,
            count=len(images.mask),
            device=images.mask.device,
            beam=settings.beam,
            steps=steps,
            length_penalty=penalty,
            no_repeat=card.repeat_limit(settings.no_repeat),
        )

    def validate(net: Trainable) -> tuple[dict[str, float], dict[str, str]]:
        written = []
        device = next(net.parameters()).device
        size = images_at_once(device, [shape], settings.beam, steps)
        for images in prefetched(partial(_images, net, store), batched(team.my_part(names), size)):
            found = halving.run(partial(search, net, images), len(images.mask), size)
            written += [[i for i in best.ids if i != EOS] for (best,) in found]
        captions = [vocabulary.decode(ids) for ids in team.joined(written, len(names), steps)]
        scored = [as_scored(words, corpus.language, corpus.wording) for words in captions]
        pairs = list(zip(scored, references, strict=True))
        scores = {"cider": sum(cider.scores([c], refs)[0] for c, refs in pairs) / len(pairs)}
        if with_bleu:
            counts = np.sum([bleu_counts(" ".join(c), [*map(" ".join, r)]) for c, r in pairs], 0)
            scores["bleu"] = float(bleu(counts, 4, penalty=False))
        return scores, dict(zip(names, map(card.text_of, captions[:EXAMPLES]), strict=False))

    return validate
