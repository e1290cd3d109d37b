"""The Python API."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from showtell.decoding.photos import BATCH, PhotoWriter
from showtell.decoding.writer import Caption
from showtell.devices import pick_device
from showtell.errors import ShowtellError
from showtell.folder import ModelFolder
from showtell.streams import batched
from showtell.vision.identity import essence
from showtell.vision.photos import Photo

__all__ = ["Caption", "Captioner"]


class Captioner:
    """A trained model that captions photos or features. Make one with `load`."""

    def __init__(self, folder: ModelFolder, device: torch.device, precision: str) -> None:
        self._model = PhotoWriter(folder, device, precision)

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
        wished = self._model.wishes(must_say, beam)
        members = self._model.writer.members
        if len({(essence(m.card.extractor), m.card.features) for m in members}) > 1:
            raise ShowtellError("this ensemble reads several extractors' features; give it photos.")
        checked = (self._checked(array, number) for number, array in enumerate(arrays))
        return [
            caption
            for batch in batched(checked, BATCH)
            for caption in self._model.writer.write(
                [batch] * len(members),
                beam=beam,
                explain=attention,
                wishes=[wished] * len(batch),
                needed=len(wished),
            )
        ]

    def _checked(self, array: Any, number: int) -> np.ndarray:
        rows = np.asarray(array.float().cpu() if torch.is_tensor(array) else array, np.float32)
        card = self._model.writer.members[0].card
        if rows.ndim != 2 or not len(rows) or rows.shape[1] != card.features:
            raise ShowtellError(
                f"array {number} has shape {list(rows.shape)}, but {self._model.folder.path} reads "
                f"[rows, {card.features}] from '{card.extractor['name']}'."
            )
        if not np.isfinite(rows).all():
            raise ShowtellError(f"array {number} holds NaN or infinity.")
        return rows
