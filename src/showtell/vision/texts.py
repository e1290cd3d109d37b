"""SigLIP's text tower, which says how well a text fits a photo's summary row."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from showtell.errors import ShowtellError
from showtell.hardware.kernels import for_inference
from showtell.io.files import read_json
from showtell.pretrained.hub import has_tokenizer
from showtell.pretrained.load import from_transformers
from showtell.vision.identity import ExtractorId

MOST_REMEMBERED = 1000  # texts


def knows_only_english(tokenizer: Any) -> bool:
    """By its vocabulary, of which a multilingual model spends much on letters outside ASCII."""
    ids = range(0, len(tokenizer), 1 + len(tokenizer) // 5000)
    pieces = tokenizer.batch_decode([[id] for id in ids])
    foreign = sum(any(c.isalpha() and not c.isascii() for c in piece) for piece in pieces)
    return foreign < len(pieces) / 10


def text_tower_folder(identity: ExtractorId, model: Path) -> Path:
    """The weights of an extractor that can re-rank. `model` is the folder or file that names it."""
    if identity.has_summary:
        folder = identity.locate(model)
        if (
            has_tokenizer(folder)
            and read_json(folder / "config.json").get("model_type") == "siglip"
        ):
            return folder
    raise ShowtellError(
        "decode.rerank needs a SigLIP extractor with its tokenizer and `summary: true`, which "
        f"'{identity.name}' is not. Set decode.rerank to 0."
    )


class TextTower:
    def __init__(
        self, identity: ExtractorId, model: Path, device: torch.device, precision: str
    ) -> None:
        from transformers import AutoTokenizer

        folder = text_tower_folder(identity, model)
        self.tower = for_inference(from_transformers("SiglipTextModel", folder), device, precision)
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.device = device
        self._known: dict[str, torch.Tensor] = {}

    def reads(self, language: str) -> bool:
        return language == "en" or not knows_only_english(self.tokenizer)

    def __call__(self, texts: Sequence[str]) -> torch.Tensor:
        """[N, D], of length 1. A caption's confidence asks again for one that was re-ranked."""
        if len(self._known) > MOST_REMEMBERED:
            self._known.clear()
        if new := [text for text in texts if text not in self._known]:
            self._known.update(zip(new, self._embed(new), strict=True))
        return torch.stack([self._known[text] for text in texts])

    @torch.inference_mode()
    def _embed(self, texts: Sequence[str]) -> torch.Tensor:
        # It was trained on padded texts, and pools the last position.
        length = self.tower.config.max_position_embeddings
        ids = self.tokenizer(list(texts), padding="max_length", max_length=length, truncation=True)
        found = self.tower(torch.tensor(ids["input_ids"], device=self.device)).pooler_output
        return torch.nn.functional.normalize(found.float().cpu())
