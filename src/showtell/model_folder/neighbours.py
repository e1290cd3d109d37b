"""The training photos' embeddings and captions, which a model folder may carry."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from showtell.io.files import read_json, write_bytes, write_json
from showtell.vision.item_rows import ItemRows, embedding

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
