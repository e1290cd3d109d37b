"""The Python API."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from showtell.decoding.generator import Caption
from showtell.decoding.photos import BATCH, PhotoCaptioner
from showtell.errors import ShowtellError
from showtell.hardware.devices import pick_device
from showtell.io.streams import batched
from showtell.model_folder.folder import ModelFolder
from showtell.vision.photos import Photo

__all__ = ["Caption", "Captioner"]


class Captioner:
    """A trained model that captions photos or features. Make one with `load`."""

    def __init__(self, folder: ModelFolder, device: torch.device, precision: str) -> None:
        self._model = PhotoCaptioner(folder, device, precision)

    @classmethod
    def load(
        cls, folder: str | os.PathLike[str], *, device: str = "auto", precision: str = "float32"
    ) -> "Captioner":
        """`device` is auto, cpu, cuda or cuda:N; `precision` is float32 or bfloat16."""
        return cls(ModelFolder.open(Path(folder)), pick_device(device), precision)

    def caption(
        self,
        images: Photo | Iterable[Photo],
        *,
        beam: int | None = None,
        attention: bool = False,
        must_say: Sequence[str] = (),
    ) -> list[Caption]:
        """One caption for each path or PIL image. `beam` defaults to the model's own."""
        photos = [images] if isinstance(images, str | os.PathLike | Image.Image) else images
        captions = []
        for outcome in self._model.each(photos, beam, attention, must_say):
            if isinstance(outcome, ShowtellError):
                raise outcome
            captions.append(outcome)
        return captions

    def caption_features(
        self,
        arrays: Iterable[Any],
        *,
        beam: int | None = None,
        attention: bool = False,
        must_say: Sequence[str] = (),
    ) -> list[Caption]:
        """One caption for each [L, D] array, from the extractor that the model was trained on."""
        wanted = self._model.required(must_say, beam)
        members = self._model.generator.members
        if len({(m.card.extractor.weights_key, m.card.features) for m in members}) > 1:
            raise ShowtellError("this ensemble reads several extractors' features; give it photos.")
        checked = (self._checked(array, number) for number, array in enumerate(arrays))
        return [
            caption
            for batch in batched(checked, BATCH)
            for caption in self._model.generator.generate(
                [batch] * len(members),
                beam=beam,
                explain=attention,
                required=[wanted] * len(batch),
                needed=len(wanted),
            )
        ]

    def _checked(self, array: Any, number: int) -> np.ndarray:
        rows = np.asarray(array.float().cpu() if torch.is_tensor(array) else array, np.float32)
        card = self._model.generator.members[0].card
        if rows.ndim != 2 or not len(rows) or rows.shape[1] != card.features:
            raise ShowtellError(
                f"array {number} has shape {list(rows.shape)}, but {self._model.folder.path} reads "
                f"[rows, {card.features}] from '{card.extractor.name}'."
            )
        if not np.isfinite(rows).all():
            raise ShowtellError(f"array {number} holds NaN or infinity.")
        return rows
