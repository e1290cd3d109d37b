"""The Python API."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from showtell.compute import pick_device
from showtell.decoding import Caption, Wishes, Writer, detected_wishes, with_boxes
from showtell.errors import ShowtellError
from showtell.folder import ModelFolder
from showtell.progress import batched, prefetched
from showtell.search.phrases import forms
from showtell.store import Rows
from showtell.text import tokenize
from showtell.vision.extractors import open_extractor
from showtell.vision.grids import Grid
from showtell.vision.identity import essence
from showtell.vision.photos import Photo, load_photo
from showtell.vision.regions import Detector

__all__ = ["Caption", "Captioner"]

BATCH = 32
MAX_BEAM = 1000
MAX_MUST_SAY = 4  # the search keeps a beam for each subset of them


class Captioner:
    """A trained model that captions photos or features. Make one with `load`."""

    def __init__(self, folder: ModelFolder, device: torch.device, precision: str) -> None:
        self._folder, self._device, self._precision = folder, device, precision
        self._writer = Writer(folder, device, precision)
        self._extra_words: list[str] = []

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
        for outcome in self._each(photos, beam, attention, must_say):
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
        members, wished = self._writer.members, self._wishes(must_say, beam)
        if len({(essence(m.card.extractor), m.card.features) for m in members}) > 1:
            raise ShowtellError("this ensemble reads several extractors' features; give it photos.")
        checked = (self._checked(array, number) for number, array in enumerate(arrays))
        return [
            caption
            for batch in batched(checked, BATCH)
            for caption in self._writer.write(
                [batch] * len(members),
                beam=beam,
                explain=attention,
                wishes=[wished] * len(batch),
                needed=len(wished),
            )
        ]

    def _checked(self, array: Any, number: int) -> np.ndarray:
        rows = np.asarray(array.float().cpu() if torch.is_tensor(array) else array, np.float32)
        card = self._writer.members[0].card
        if rows.ndim != 2 or not len(rows) or rows.shape[1] != card.features:
            raise ShowtellError(
                f"array {number} has shape {list(rows.shape)}, but {self._folder.path} reads "
                f"[rows, {card.features}] from '{card.extractor['name']}'."
            )
        if not np.isfinite(rows).all():
            raise ShowtellError(f"array {number} holds NaN or infinity.")
        return rows

    @cached_property
    def _identities(self) -> list[dict[str, Any]]:
        """Each member's extractor, and last the detector of the model's constraints, if any."""
        detector = self._folder.card.detector
        return [m.card.extractor for m in self._writer.members] + ([detector] if detector else [])

    @cached_property
    def _extractors(self) -> dict[str, Grid | Detector]:
        distinct = {essence(identity): identity for identity in self._identities}
        return {key: open_extractor(one, self._device) for key, one in distinct.items()}

    def _learn(self, words: Iterable[str]) -> None:
        """With frozen word vectors, make room for words that training never saw."""
        known = {*self._writer.vocabulary.words, *self._extra_words}
        new = [word for word in words if word not in known]
        if new and self._writer.members[0].card.vector_width:
            self._extra_words += new
            self._writer = Writer(self._folder, self._device, self._precision, self._extra_words)

    def _wishes(self, must_say: Sequence[str], beam: int | None) -> Wishes:
        if beam is not None and not 1 <= beam <= MAX_BEAM:
            raise ShowtellError(f"the beam must be from 1 to {MAX_BEAM}, not {beam}.")
        names = [must_say] if isinstance(must_say, str) else list(dict.fromkeys(must_say))
        if len(names) > MAX_MUST_SAY:
            raise ShowtellError(f"at most {MAX_MUST_SAY} words can be forced, not {len(names)}.")
        phrases = list(tokenize(names, self._folder.card.language)) if names else []
        self._learn(word for phrase in phrases for word in phrase)
        for name, phrase in zip(names, phrases, strict=True):
            if not phrase or any(word not in self._writer.vocabulary.ids for word in phrase):
                raise ShowtellError(
                    f"{self._folder.path} cannot say '{name}': it is not in its vocabulary. "
                    "Choose another word, or train with `word_vectors:` that hold it."
                )
        return {name: [phrase] for name, phrase in zip(names, phrases, strict=True)}

    def _each(
        self, photos: Iterable[Photo], beam: int | None, attention: bool, must_say: Sequence[str]
    ) -> Iterator[Caption | ShowtellError]:
        """In order and in constant memory. A bad photo yields its error, and costs only itself."""
        wished, extractors = self._wishes(must_say, beam), self._extractors
        keys = [essence(identity) for identity in self._identities]
        rule = None if wished else self._folder.card.settings.decode.constraints
        if rule and isinstance(detector := extractors[keys[-1]], Detector):
            self._learn(word for name in detector.classes for form in forms(name) for word in form)

        def prepare(photo: Photo) -> dict[str, Rows] | ShowtellError:
            try:
                image = load_photo(photo)
            except ShowtellError as error:
                return error
            return {key: extractor.prepare(image) for key, extractor in extractors.items()}

        for batch in batched(prefetched(prepare, photos, threads=2, ahead=8), BATCH):
            good = [one for one in batch if not isinstance(one, ShowtellError)]
            rows = {key: extract([one[key] for one in good]) for key, extract in extractors.items()}
            found = [detected_wishes(r, rule) if rule else wished for r in rows[keys[-1]]]
            captions = self._writer.write(
                [[r["features"] for r in rows[key]] for key in keys[: len(self._writer.nets)]],
                beam=beam,
                explain=attention,
                wishes=found,
                needed=rule.needed if rule else len(wished),
            )
            done = map(with_boxes, captions, (r["boxes"] for r in rows[keys[0]]))
            yield from (one if isinstance(one, ShowtellError) else next(done) for one in batch)
