"""The Python API."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from showtell.decoding.generator import Caption
from showtell.decoding.options import Options, expect
from showtell.decoding.photos import BATCH, Item, PhotoCaptioner, photos_in
from showtell.errors import ShowtellError
from showtell.hardware.devices import pick_device
from showtell.io.streams import batched
from showtell.model_folder.folder import ModelFolder
from showtell.vision.photos import is_one_photo

__all__ = ["Caption", "Captioner"]


class Captioner:
    """A trained model that captions photos or features. Make one with `load`."""

    def __init__(self, folder: ModelFolder, device: torch.device, precision: str) -> None:
        self._model = PhotoCaptioner(folder, device, precision)

    @classmethod
    def load(
        cls,
        folder: str | os.PathLike[str],
        *,
        device: str = "auto",
        precision: str = "float32",
        network: type | Sequence[type] | None = None,
    ) -> "Captioner":
        """`device` is auto, cpu, cuda or cuda:N; `precision` is float32 or bfloat16.

        A model of your own network needs its class as `network`; an ensemble, each member's.
        """
        classes: list[Any] = []
        if network is not None:
            classes = [*network] if isinstance(network, list | tuple) else [network]
        expect(all(isinstance(kind, type) for kind in classes), "network", "a class", network)
        expect(isinstance(folder, str | os.PathLike), "folder", "a model folder's path", folder)
        expect(isinstance(device, str | torch.device), "device", "auto, cpu or cuda", device)
        expect(isinstance(precision, str), "precision", "float32 or bfloat16", precision)
        return cls(ModelFolder.open(Path(folder), classes), pick_device(str(device)), precision)

    def caption(
        self,
        images: Item | Iterable[Item],
        *,
        beam: int | None = None,
        attention: bool = False,
        must_say: Sequence[str] = (),
        top: int = 1,
        sample: bool = False,
        temperature: float = 1.0,
        top_p: float = 1.0,
        seed: int | None = None,
    ) -> list[Caption]:
        """One caption for each photo: a path, a PIL image, bytes, an open file or an array.

        `beam` defaults to the model's own.
        Its `alternatives` are the `top` best or, with `sample`, that many draws, likeliest first.
        To a model that was trained on items of several photos, a tuple of photos is one item.
        """
        options = Options(beam, attention, top, sample, temperature, top_p, seed)
        captions: list[Caption] = []
        for outcome in self._model.each(self._items(images), options, _words(must_say)):
            if isinstance(outcome, ShowtellError):
                place = f"This is photo {len(captions)}, counted from 0."
                outcome.add_note(f"{place} `caption_each` goes on past a bad photo.")
                raise outcome
            captions.append(outcome)
        return captions

    def caption_each(
        self,
        images: Item | Iterable[Item],
        *,
        beam: int | None = None,
        attention: bool = False,
        must_say: Sequence[str] = (),
        top: int = 1,
        sample: bool = False,
        temperature: float = 1.0,
        top_p: float = 1.0,
        seed: int | None = None,
    ) -> Iterator[Caption | ShowtellError]:
        """As `caption`, but a bad photo gets its error in place of a caption, and raises nothing.

        It works as it is read, so any number of photos takes the same memory.
        """
        options = Options(beam, attention, top, sample, temperature, top_p, seed)
        return self._model.each(self._items(images), options, _words(must_say))

    def caption_features(
        self,
        arrays: Iterable[Any],
        *,
        beam: int | None = None,
        attention: bool = False,
        must_say: Sequence[str] = (),
        top: int = 1,
        sample: bool = False,
        temperature: float = 1.0,
        top_p: float = 1.0,
        seed: int | None = None,
    ) -> list[Caption]:
        """One caption for each [L, D] array, from the extractor that the model was trained on.

        A tuple of such arrays is an item of several photos, as in `caption`.
        """
        options = Options(beam, attention, top, sample, temperature, top_p, seed)
        expect(_is_series(arrays), "arrays", "a list of [rows, width] arrays", arrays)
        wanted = self._model.required(_words(must_say), options)
        members = self._model.generator.members
        if len({(m.card.extractor.weights_key, m.card.features) for m in members}) > 1:
            raise ShowtellError("this ensemble reads several extractors' features; give it photos.")
        if self._model.folder.card.photos > 1 and _is_tuple_of_arrays(arrays):
            arrays = [arrays]
        checked = (self._checked_item(item, number) for number, item in enumerate(arrays))
        captions: list[Caption] = []
        for batch in batched(checked, BATCH):
            features = [batch] * len(members)
            required = [wanted] * len(batch)
            captions += self._model.generator.generate(
                features, options, required, len(wanted), len(captions)
            )
        return captions

    def log_prob(self, images: Item | Iterable[Item], texts: str | Iterable[str]) -> list[float]:
        """Each text's log-probability under its image, summed over its words and the end token."""
        photos = list(self._items(images))
        given = _words(texts, "texts")
        expect(len(given) == len(photos), "texts", f"one for each of {len(photos)} images", given)
        return self._model.log_probs(photos, given)

    def _items(self, images: Any) -> Iterator[Item]:
        """To a model of single photos, a tuple of them is a list like any other."""
        is_item = isinstance(images, tuple) and bool(images) and all(map(is_one_photo, images))
        is_single = is_one_photo(images) or (is_item and self._model.folder.card.photos > 1)
        expect(is_single or _is_series(images), "images", "a photo or a list of photos", images)
        for item in [images] if is_single else images:
            for photo in photos_in(item):
                kinds = "a path, a PIL image, bytes, an open file or a NumPy array"
                expect(is_one_photo(photo), "each image", kinds, photo)
            yield item

    def _checked_item(self, item: Any, number: int) -> list[np.ndarray]:
        arrays = item if _is_tuple_of_arrays(item) else [item]
        self._model.check_count(len(arrays), f"item {number}")
        return [self._checked(array, number) for array in arrays]

    def _checked(self, array: Any, number: int) -> np.ndarray:
        rows = np.array(None)
        with suppress(ValueError, TypeError, RuntimeError):  # such as rows of unequal lengths
            plain = torch.is_tensor(array) and not array.is_complex()
            rows = np.asarray(array.detach().float().cpu() if plain else array)
        expect(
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


def _is_series(value: Any) -> bool:
    scalar = isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) == 0
    return not scalar and (isinstance(value, Iterable) or hasattr(value, "__getitem__"))


def _is_tuple_of_arrays(value: Any) -> bool:
    """Unlike a tuple of rows, which is one array."""
    return isinstance(value, tuple) and {getattr(part, "ndim", 0) for part in value} == {2}


def _words(given: Any, name: str = "must_say") -> list[str]:
    texts = list(given) if _is_series(given) else [given]
    expect(all(isinstance(text, str) for text in texts), name, "text", given)
    return texts
