"""The nearest-neighbour baseline (Devlin et al., 2015): it chooses among training captions."""

from pathlib import Path

from showtell.cache.costs import with_extraction
from showtell.datasets.items import most_photos
from showtell.datasets.languages import training_language
from showtell.decoding.consensus import MOST_CAPTIONS, Consensus
from showtell.decoding.results import Split
from showtell.errors import ShowtellError
from showtell.hardware.devices import CPU, describe
from showtell.io.files import read_json
from showtell.io.progress import Progress
from showtell.metrics.tokens import plain_tokens
from showtell.model_folder.neighbours import Neighbours, embeddings
from showtell.model_folder.trained_on import TrainedOn
from showtell.vision.store import Store


def run(
    dataset: str,
    split: str,
    count: int,
    language: str,
    neighbours: Path,
    captions: Path,
    training_captions: Path,
    features: Path,
    out: Path,
    attention: Path,
    tokenized: bool = False,
) -> None:
    index = Neighbours.read(neighbours)
    if not index.captions:
        raise ShowtellError(f"`nearest` needs training captions, and {dataset} has none.")
    training = [item for item in read_json(training_captions)["images"] if item["split"] == "train"]
    consensus = Consensus(index, photos=most_photos(item["name"] for item in training))
    store = Store(features)
    images = Split(captions, split, [store.index])
    as_written = _as_written(training_captions, language, tokenized)
    written = []
    progress = Progress("choosing", len(images.names), "images")
    for name in progress.over(images.names):
        embedding = embeddings([store.read_item(name)], store.extractor.has_summary)
        (near,) = consensus.nearest(embedding)
        photos, _ = near
        texts = [text for photo in photos[:count] for text in index.captions[photo][:MOST_CAPTIONS]]
        candidates = [tuple(text.split()) for text in texts]
        best, *_ = consensus.rank(candidates, [], near, allowed=lambda splice: False)
        written.append({"caption": as_written[" ".join(best)]})
    facts = {"device": describe(CPU), "nearest": {"photos": count, **store.extractor.model_dump()}}
    cost = {"parameters": 0, "seconds": progress.seconds / len(written)}
    cost = with_extraction(cost, {store.path: store.rows_key})
    images.write(
        written,
        out,
        attention,
        facts=facts,
        cost=cost,
        training_copies=images.training_copies([store]),
        seen_in_training=images.seen_in_training([store], TrainedOn.read(neighbours)),
    )


def _as_written(captions: Path, language: str, tokenized: bool) -> dict[str, str]:
    """Each training caption by its tokens. The index has only those, with `-lrb-` for a bracket."""
    images = read_json(captions)["images"]
    texts = [text for item in images if item["split"] == "train" for text in item["captions"]]
    tokens = plain_tokens(texts, training_language(images, language), tokenized)
    return dict(zip(tokens, texts, strict=True))
