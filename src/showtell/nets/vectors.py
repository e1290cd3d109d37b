"""Pretrained word vectors: a GloVe-format file, or words embedded by a Hugging Face text model."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from showtell.datasets.words import SPECIALS
from showtell.errors import ShowtellError, counted, some
from showtell.io.streams import batched
from showtell.pretrained.hub import has_tokenizer
from showtell.pretrained.load import from_transformers

log = logging.getLogger(__name__)


def known_vectors(source: Path, words: Sequence[str]) -> dict[str, Tensor]:
    """The vectors that the source has for these words, scaled to a length near GloVe's."""
    found = (_from_model if source.is_dir() else _from_file)(source, words)
    return {word: 5 * torch.nn.functional.normalize(v, dim=0) for word, v in found.items()}


def vector_table(source: Path, words: Sequence[str]) -> Tensor:
    """[words, width]. Special tokens and words that the source lacks get a fixed direction each."""
    found = known_vectors(source, [word for word in words if word not in SPECIALS])
    if not found:
        raise ShowtellError(f"{source}: it has a vector for none of the captions' words.")
    if absent := [word for word in words if word not in found and word not in SPECIALS]:
        log.warning("warning: %s lacks %s: %s", source, counted(len(absent), "word"), some(absent))
    width = len(next(iter(found.values())))
    return torch.stack([found[w] if w in found else _arbitrary(w, width) for w in words])


def _arbitrary(word: str, width: int) -> Tensor:
    seed = int.from_bytes(hashlib.sha256(word.encode()).digest()[:7])
    return torch.randn(width, generator=torch.Generator().manual_seed(seed)) * 5 / width**0.5


def _from_file(path: Path, words: Sequence[str]) -> dict[str, Tensor]:
    wanted = set(words)
    found = {}
    width = 0
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            word, *rest = line.split(maxsplit=1) or [""]
            if word not in wanted or word in found:
                continue
            fields = "".join(rest).split()
            if number == 1 and len(fields) == 1:  # word2vec's "count width"
                continue
            try:
                vector = np.array(fields, dtype=np.float32)
            except ValueError:
                if width and len(fields) > width:  # a few of GloVe's entries hold spaces
                    continue
                vector = np.array([np.nan])
            width = width or len(vector)
            if not width or len(vector) != width or not np.isfinite(vector).all():
                raise ShowtellError(
                    f"{path}, line {number}: expected a word and {width} numbers between spaces."
                )
            found[word] = torch.from_numpy(vector)
    return found


@torch.no_grad()
def _from_model(folder: Path, words: Sequence[str]) -> dict[str, Tensor]:
    """The mean of the last layer over each word's tokens."""
    from transformers import AutoTokenizer

    if not has_tokenizer(folder):  # transformers would make up one that knows no word
        raise ShowtellError(f"{folder}: no tokenizer files. Give a text model with its tokenizer.")
    model = from_transformers("AutoModel", folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    found: dict[str, Tensor] = {}
    for batch in batched(words, 256):
        tokens = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
        real = tokens["attention_mask"][..., None]
        means = (model(**tokens).last_hidden_state * real).sum(1) / real.sum(1)
        found.update(zip(batch, means, strict=True))
    return found
