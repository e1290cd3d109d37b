"""The two training stages."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch

from showtell.cache.keys import run_key
from showtell.cache.paths import saved
from showtell.cache.work import Work
from showtell.config.effects import unread_by_model
from showtell.config.model import Model, Own, Scst
from showtell.config.network_file import code_key, load_class, split_source
from showtell.datasets.items import most_photos, photos_of_all
from showtell.datasets.languages import MOST_EXAMINED
from showtell.datasets.marks import has_several_sentences
from showtell.datasets.separation import copies_warning, training_copies
from showtell.datasets.words import EOS, Vocabulary, join
from showtell.errors import ShowtellError
from showtell.hardware.kernels import for_training
from showtell.io.files import digest, file_digest, read_json
from showtell.model_folder.folder import Card, ModelFolder
from showtell.model_folder.trained_on import TrainedOn
from showtell.model_folder.weights import load_net, new_net
from showtell.nets.protocol import Trainable
from showtell.nets.vectors import vector_table
from showtell.nets.words import FrozenWords
from showtell.search.repeats import rarely_repeated
from showtell.training import phases
from showtell.training.batches import Corpus
from showtell.training.loop import Phase
from showtell.training.runs import Run, train_once
from showtell.vision.store import Store

LONG_TEXT = 30  # words, from which a text may loop though it has no marks

log = logging.getLogger(__name__)


def _corpus(tokens: Path, store: Store) -> Corpus:
    """Copies among downloaded photos and imported features show only now, in the store."""
    corpus = Corpus(**read_json(tokens))
    known = set(photos_of_all(corpus.references))
    splits = {photo: "test" for photo in store.names if photo not in known}
    splits |= dict.fromkeys(corpus.references, "train")
    splits |= dict.fromkeys(corpus.validation, "val")
    copies = training_copies(splits, store.digests_by_name())
    if copies:
        log.warning("warning: %s", copies_warning(copies))
    if copies and set(corpus.images) <= set(copies):
        raise ShowtellError(
            f"{store.path}: every training image is a copy of a validation or test image. Check "
            "that the photos or features differ."
        )
    return corpus.without(set(copies))


def _content(corpus: Corpus, tokens: Path, store: Store) -> dict[str, Any]:
    photos = photos_of_all(name for name in corpus.references if name in store)
    read = [store.index[photo] for photo in photos]
    images = digest([store.digests[i] + store.checksums[i] for i in read])
    extractor = store.extractor.weights_key
    return {"captions": file_digest(tokens), "images": images, "extractor": extractor}


def _fitted_no_repeat(corpus: Corpus) -> int:
    """What `auto` stands for. One short sentence needs no limit."""
    texts = [ids for group in corpus.captions for ids in group]
    examined = texts[:: 1 + len(texts) // MOST_EXAMINED]
    written = [join([corpus.words[i] for i in ids if i != EOS]) for ids in examined]
    is_long = median(len(text.split()) for text in written) > LONG_TEXT
    return rarely_repeated(examined) if is_long or has_several_sentences(written) else 0


def _trained_on(corpus: Corpus, store: Store, origin: ModelFolder | None) -> TrainedOn:
    digests = store.digests_by_name()
    names = photos_of_all(name for name in corpus.images if name in store)
    photos = TrainedOn.of(digests[name] for name in names)
    return photos.plus(origin.trained_on) if origin else photos


def xe(
    work: Work,
    dataset: str,
    name: str,
    settings: Model,
    tokens: Path,
    features: Path,
    vectors: Path | None,
    device: str,
    save_seconds: float,
    out: Path,
    processes: int = 1,
) -> None:
    run = _xe_run(dataset, name, settings, tokens, features, vectors, out)
    trained = train_once(work, run, device, save_seconds, processes)
    # The same run may have been saved under other names for its extractor or origin.
    trained.card = run.card.model_copy(update=trained.card.only("vector_width"))
    trained.trained_on = run.trained_on
    trained.save(out)


def _xe_run(
    dataset: str,
    name: str,
    settings: Model,
    tokens: Path,
    features: Path,
    vectors: Path | None,
    out: Path,
) -> Run:
    store = Store(features)
    corpus = _corpus(tokens, store)
    classes = [load_class(settings.source)] if settings.source else []
    origin = ModelFolder.open(settings.init_from, classes) if settings.init_from else None
    network = settings.network
    pinned = read_json(vectors) if vectors and not origin else {}  # fields of the card
    content = _content(corpus, tokens, store)
    no_repeat = _fitted_no_repeat(corpus)
    limit = settings.train.no_repeat if isinstance(settings.train.no_repeat, int) else no_repeat
    # By the limit that validation has in fact. The key leaves out `auto`, so that stands for none.
    keyed = settings.train.model_copy(update={"no_repeat": limit or "auto"})
    inputs = run_key("train.xe", **content, seed=settings.seed, network=network, train=keyed)
    if origin:
        origin.check_features(store.extractor, store.width)
        inputs["init_from"] = origin.weights_digest()
        network = origin.card.settings.network
        pinned = origin.card.only("vectors_source", "vectors_sha256", "vectors_commit")
    elif pinned:
        inputs["word_vectors"] = pinned["vectors_sha256"]
    assert network
    if isinstance(network, Own) and settings.source:
        pinned["network_code"] = inputs["code"] = code_key(split_source(settings.source)[0])
    if settings.train.attention_penalty and not network.takes_attention_penalty:
        raise ShowtellError(
            f"init_from: the network of {settings.init_from} takes no train.attention_penalty. "
            "Use a `base:` such as m2-small."
        )
    if store.extractor.is_grid and not origin:  # its first rows are the photo's top
        network = network.with_all_rows()
    card = Card(
        settings=settings.model_copy(update={"network": network}),
        language=corpus.language,
        wording=corpus.wording,
        capitals=corpus.capitals,
        max_words=corpus.max_words,
        no_repeat=no_repeat,
        features=store.width,
        photos=max(most_photos(corpus.images), origin.card.photos if origin else 1),
        extractor=store.extractor,
        **pinned,
    )
    for warning in card.unread_rows(store):
        log.warning("warning: %s", warning)
    trained_on = _trained_on(corpus, store, origin)

    def begin(claimed: torch.device) -> tuple[Trainable, Phase, ModelFolder]:
        folder = ModelFolder(out, card, Vocabulary(corpus.words), [], classes)
        folder.trained_on = trained_on
        table = None
        if card.vectors_source:
            table = vector_table((origin or folder).word_vectors(), corpus.words)
            folder.card = card.model_copy(update={"vector_width": table.size(1)})
        torch.manual_seed(settings.seed)
        net = new_net(folder)
        if isinstance(net.words, FrozenWords) and table is not None:
            net.words.vectors.weight.data.copy_(table)
        if origin:
            _inherit(net, load_net(origin))
        phase = phases.cross_entropy(for_training(net, claimed), folder.card, corpus, store)
        return net, phase, folder

    return Run(
        parent=saved("runs", dataset, "xe"),
        name=name,
        inputs=inputs,
        begin=begin,
        again=partial(_xe_run, dataset, name, settings, tokens, features, vectors, out),
        card=card,
        trained_on=trained_on,
        fine_tuning=bool(origin),
        unread=unread_by_model(settings, network, store.extractor.is_grid),
    )


@torch.no_grad()
def _inherit(net: Trainable, origin: Trainable) -> None:
    """Known words come first in the new vocabulary, and so keep their rows."""
    for new, old in zip(net.state_dict().values(), origin.state_dict().values(), strict=True):
        if new.shape != old.shape and not isinstance(net.words, FrozenWords):
            # Near the mean, a new word is neither favoured nor shunned.
            grown = [axis for axis in range(new.ndim) if new.size(axis) != old.size(axis)]
            new.copy_(0.1 * new + old.float().mean(grown, keepdim=True))
        new[tuple(map(slice, old.shape))] = old


def scst(
    work: Work,
    dataset: str,
    name: str,
    settings: Scst,
    origin: Path,
    tokens: Path,
    features: Path,
    device: str,
    save_seconds: float,
    out: Path,
    networks: Sequence[str] = (),
    processes: int = 1,
) -> None:
    run = _scst_run(dataset, name, settings, origin, tokens, features, networks)
    trained = train_once(work, run, device, save_seconds, processes)
    trained.card = run.card
    trained.trained_on = run.trained_on
    trained.save(out)


def _scst_run(
    dataset: str,
    name: str,
    settings: Scst,
    origin: Path,
    tokens: Path,
    features: Path,
    networks: Sequence[str],
) -> Run:
    store = Store(features)
    corpus = _corpus(tokens, store)
    folder = ModelFolder.open(origin, [*map(load_class, networks)])
    folder.trained_on = _trained_on(corpus, store, folder)
    card = folder.card.with_settings(scst=settings)
    content = _content(corpus, tokens, store)
    inputs = run_key("train.scst", **content, scst=settings, xe=folder.weights_digest())
    if card.network_code:
        inputs["code"] = card.network_code
    # As with a default, the key leaves out validation by this stage's own beam and no penalty.
    validation = (card.settings.train.beam, card.settings.train.length_penalty or 0)
    if validation != (settings.beam, 0):
        inputs["validation"] = validation
    if limit := card.repeat_limit(card.settings.train.no_repeat):
        inputs["no_repeat"] = limit

    def begin(claimed: torch.device) -> tuple[Trainable, Phase, ModelFolder]:
        net = for_training(load_net(folder), claimed)
        torch.manual_seed(card.settings.seed)
        return net, phases.self_critical(net, card, corpus, store), folder

    return Run(
        parent=saved("runs", dataset, "scst"),
        name=name,
        inputs=inputs,
        begin=begin,
        again=partial(_scst_run, dataset, name, settings, origin, tokens, features, networks),
        card=card,
        trained_on=folder.trained_on,
        fine_tuning=bool(card.settings.init_from),
    )
