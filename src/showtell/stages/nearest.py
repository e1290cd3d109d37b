"""The nearest-neighbour baseline (Devlin et al., 2015): it chooses among training captions."""

from pathlib import Path

from showtell.cache.costs import with_extraction
from showtell.datasets.words import join
from showtell.decoding.consensus import MOST_CAPTIONS, Consensus
from showtell.decoding.results import Split
from showtell.errors import ShowtellError
from showtell.hardware.devices import CPU, describe
from showtell.io.progress import Progress
from showtell.model_folder.neighbours import Neighbours, embeddings
from showtell.vision.store import Store


def run(
    dataset: str,
    split: str,
    count: int,
    neighbours: Path,
    captions: Path,
    features: Path,
    out: Path,
    attention: Path,
) -> None:
    if not (index := Neighbours.read(neighbours)).captions:
        raise ShowtellError(f"`nearest` needs training captions, and {dataset} has none.")
    consensus, store, written = Consensus(index), Store(features), []
    images = Split(captions, split, [store.index])
    progress = Progress("choosing", len(images.names), "images")
    for name in progress.over(images.names):
        (near,) = consensus.nearest(embeddings([store.read(name)], store.extractor.has_summary))
        texts = [text for i in near[0][:count] for text in index.captions[i][:MOST_CAPTIONS]]
        best, *_ = consensus.rank([tuple(t.split()) for t in texts], [], near, lambda _: False)
        written.append({"caption": join(best), "words": best})
    facts = {"device": describe(CPU), "nearest": {"photos": count, **store.extractor.model_dump()}}
    cost = {"parameters": 0, "seconds": progress.seconds / len(written)}
    cost = with_extraction(cost, dataset, {store.rows_key})
    copies = images.training_copies([store])
    images.write(written, out, attention, facts=facts, cost=cost, training_copies=copies)
