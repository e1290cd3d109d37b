"""The Python API."""

import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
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
        _expect(isinstance(folder, str | os.PathLike), "folder", "a model folder's path", folder)
        _expect(isinstance(device, str | torch.device), "device", "auto, cpu or cuda", device)
        _expect(isinstance(precision, str), "precision", "float32 or bfloat16", precision)
        return cls(ModelFolder.open(Path(folder)), pick_device(str(device)), precision)

    def caption(
        self,
        images: Photo | Iterable[Photo],
        *,
        beam: int | None = None,
        attention: bool = False,
        must_say: Sequence[str] = (),
    ) -> list[Caption]:
        """One caption for each path or PIL image. `beam` defaults to the model's own."""
        beam, must_say = _options(beam, attention, must_say)
        captions = []
        for outcome in self._model.each(_photos(images), beam, bool(attention), must_say):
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
        beam, must_say = _options(beam, attention, must_say)
        _expect(_is_series(arrays), "arrays", "a list of [rows, width] arrays", arrays)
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
                explain=bool(attention),
                required=[wanted] * len(batch),
                needed=len(wanted),
            )
        ]

    def _checked(self, array: Any, number: int) -> np.ndarray:
        rows = np.array(None)
        with suppress(ValueError, TypeError, RuntimeError):  # such as rows of unequal lengths
            plain = torch.is_tensor(array) and not array.is_complex()
            rows = np.asarray(array.detach().float().cpu() if plain else array)
        _expect(
            rows.dtype.kind in "fiub", f"array {number}", "numbers of shape [rows, width]", array
        )
        with np.errstate(over="ignore"):
            rows = rows.astype(np.float32)
        card = self._model.generator.members[0].card
        if rows.ndim != 2 or not len(rows) or rows.shape[1] != card.features:
            raise ShowtellError(
                f"array {number} has shape {list(rows.shape)}, but {self._model.folder.path} reads "
                f"[rows, {card.features}] from '{card.extractor.name}'."
            )
        if not np.isfinite(rows).all():
            raise ShowtellError(f"array {number} holds NaN or infinity.")
        return rows


def _expect(holds: object, name: str, wanted: str, given: object) -> None:
    if not holds:
        raise ShowtellError(f"{name} must be {wanted}, not {reprlib.repr(given)}.")


def _is_series(value: Any) -> bool:
    scalar = isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) == 0
    return not scalar and (isinstance(value, Iterable) or hasattr(value, "__getitem__"))


def _photos(images: Any) -> Iterator[Photo]:
    one = isinstance(images, str | os.PathLike | Image.Image)
    _expect(one or _is_series(images), "images", "paths or PIL images", images)
    for photo in [images] if one else images:
        is_photo = isinstance(photo, str | os.PathLike | Image.Image)
        _expect(is_photo, "each image", "a path or a PIL image", photo)
        yield photo


def _options(beam: Any, attention: Any, must_say: Any) -> tuple[int | None, list[str]]:
    whole = isinstance(beam, Integral) and not isinstance(beam, bool)
    _expect(beam is None or whole, "beam", "a whole number", beam)
    flag = attention is None or isinstance(attention, Integral | np.bool_)
    _expect(flag, "attention", "True or False", attention)
    words = list(must_say) if _is_series(must_say) else [must_say]
    _expect(all(isinstance(word, str) for word in words), "must_say", "words", must_say)
    return beam and int(beam), words
