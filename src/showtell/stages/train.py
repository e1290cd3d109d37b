"""The two training stages."""

from pathlib import Path
from typing import Any

import torch

from showtell.checkpoints import load_net, new_net
from showtell.compute import for_training
from showtell.config.model import Meshed, Model, Scst
from showtell.errors import ShowtellError
from showtell.files import digest, file_digest, read_json
from showtell.folder import WEIGHTS, Card, ModelFolder
from showtell.nets.build import Net
from showtell.nets.vectors import vector_table
from showtell.nets.words import FrozenWords, LearnedWords
from showtell.store import Store
from showtell.text import Vocabulary
from showtell.training import courses
from showtell.training.corpus import Corpus
from showtell.training.loop import Course
from showtell.training.runs import train_once
from showtell.vision.identity import essence
from showtell.weights import locate

# Raise it when a change makes earlier runs wrong: they are then neither resumed nor reused.
RUN_REVISION = 1


def _what_it_reads(corpus: Corpus, tokens: Path, store: Store) -> dict[str, Any]:
    read = [name for name in corpus.references if name in store.index]
    return {
        "revision": RUN_REVISION,
        "captions": file_digest(tokens),
        "images": digest([store.digests[store.index[name]] for name in read]),
        "extractor": essence(store.extractor),
    }


def xe(
    dataset: str,
    settings: Model,
    tokens: Path,
    features: Path,
    vectors: Path | None,
    device: str,
    save_seconds: float,
    out: Path,
) -> None:
    corpus, store = Corpus(**read_json(tokens)), Store(features)
    origin = ModelFolder.open(settings.init_from) if settings.init_from else None
    assert settings.network
    inputs = _what_it_reads(corpus, tokens, store) | {
        "seed": settings.seed,
        "network": settings.network.only("kind") | settings.network.departures(),
        "train": settings.train.departures(),
    }
    card = Card(
        settings=settings,
        language=corpus.language,
        max_words=corpus.max_words,
        features=store.width,
        extractor=store.extractor,
    )
    if "backbone" in store.extractor.get("settings", {}):  # its first rows are the photo's top
        card = card.with_settings(network=settings.network.model_copy(update={"rows": None}))
    if origin:
        origin.check_features(store.extractor, store.width)
        if settings.train.attention_penalty and isinstance(origin.card.settings.network, Meshed):
            raise ShowtellError(
                f"init_from: {origin.path} is a Meshed-Memory Transformer, which takes no "
                "train.attention_penalty. Use a `base:` such as m2-small."
            )
        inputs["init_from"] = file_digest(origin.path / WEIGHTS)
        card = card.with_settings(network=origin.card.settings.network)
        card = card.model_copy(update=origin.card.only("vectors_source"))
    elif vectors:
        inputs["word_vectors"] = read_json(vectors)["sha256"]
        card = card.model_copy(update={"vectors_source": read_json(vectors)["source"]})

    def begin(claimed: torch.device) -> tuple[Net, Course, ModelFolder]:
        source = card.vectors_source
        table = vector_table(locate(source), corpus.words) if source else None
        sized = card.model_copy(update={"vector_width": None if table is None else table.size(1)})
        torch.manual_seed(settings.seed)
        net = new_net(sized, len(corpus.words))
        if isinstance(net.words, FrozenWords) and table is not None:
            net.words.vectors.weight.data.copy_(table)
        if origin:
            _inherit(net, load_net(origin))
        course = courses.cross_entropy(for_training(net, claimed), sized, corpus, store)
        return net, course, ModelFolder(out, sized, Vocabulary(corpus.words), [])

    trained = train_once(
        Path("work/saved/runs", dataset, "xe"), inputs, begin, device, save_seconds
    )
    # The same run may have been saved under other names for its extractor or origin.
    trained.card = card.model_copy(update=trained.card.only("vector_width"))
    trained.save(out)


@torch.no_grad()
def _inherit(net: Net, origin: Net) -> None:
    """Known words come first in the new vocabulary, and so keep their rows."""
    for new, old in zip(net.state_dict().values(), origin.state_dict().values(), strict=True):
        if new.shape != old.shape and isinstance(net.words, LearnedWords):
            # Near the mean, a new word is neither favoured nor shunned.
            new.mul_(0.1).add_(old.mean(0))
        new[: len(old)] = old


def scst(
    dataset: str,
    settings: Scst,
    origin: Path,
    tokens: Path,
    features: Path,
    device: str,
    save_seconds: float,
    out: Path,
) -> None:
    corpus, store, folder = Corpus(**read_json(tokens)), Store(features), ModelFolder.open(origin)
    inputs = _what_it_reads(corpus, tokens, store)
    inputs |= {"scst": settings.departures(), "xe": file_digest(origin / WEIGHTS)}
    card = folder.card.with_settings(scst=settings)

    def begin(claimed: torch.device) -> tuple[Net, Course, ModelFolder]:
        net = for_training(load_net(folder), claimed)
        torch.manual_seed(card.settings.seed)
        return net, courses.self_critical(net, card, corpus, store), folder

    trained = train_once(
        Path("work/saved/runs", dataset, "scst"), inputs, begin, device, save_seconds
    )
    trained.card = card
    trained.save(out)
