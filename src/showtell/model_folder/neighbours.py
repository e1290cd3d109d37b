"""The training photos' embeddings and captions, which a model folder may carry."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from showtell.io.files import read_json, write_bytes, write_json
from showtell.io.progress import Progress
from showtell.vision.item_rows import ItemRows, embedding
from showtell.vision.store import Store

EMBEDDINGS = "neighbours.safetensors"
CAPTIONS = "neighbours.json"
FILES = (EMBEDDINGS, CAPTIONS)


class Neighbours(NamedTuple):
    embeddings: np.ndarray  # [N, D]
    captions: list[list[str]]  # tokenised for scoring

    @classmethod
    def read(cls, folder: Path) -> "Neighbours":
        return cls(
            safetensors.numpy.load_file(folder / EMBEDDINGS)["embeddings"],
            read_json(folder / CAPTIONS),
        )

    def write(self, folder: Path) -> None:
        write_bytes(folder / EMBEDDINGS, safetensors.numpy.save({"embeddings": self.embeddings}))
        write_json(folder / CAPTIONS, self.captions)


def embeddings(items: Sequence[ItemRows], has_summary: bool) -> np.ndarray:
    """[N, D]"""
    return np.stack([embedding(item, has_summary) for item in items])


def stored_embeddings(store: Store, names: Sequence[str]) -> np.ndarray:
    """[N, D], in half precision."""
    found = np.empty((len(names), store.width), np.float16)
    for place, name in enumerate(Progress("indexing", len(names), "images").over(names)):
        found[place] = embeddings([store.read_item(name)], store.extractor.has_summary)
    return found
