"""The training photos' embeddings and captions, which a model folder may carry."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from showtell.io.files import read_json, write_bytes, write_json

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


def embeddings(arrays: Sequence[np.ndarray], has_summary: bool) -> np.ndarray:
    """[N, D]: each image's summary row, or else the mean of its rows."""
    return np.stack([rows[-1] if has_summary else rows.mean(0, np.float32) for rows in arrays])
