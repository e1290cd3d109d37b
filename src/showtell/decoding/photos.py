"""Captions for photos, through the extractors that the model was trained on."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby, islice
from os import PathLike

import numpy as np
import torch

from showtell.config.model import MAX_BEAM, MAX_CONSTRAINTS
from showtell.datasets.items import MAX_PHOTOS
from showtell.datasets.plurals import forms
from showtell.datasets.words import BOS, EOS, PAD, split
from showtell.decoding.generator import Caption, CaptionGenerator, Features
from showtell.decoding.options import Options, expect
from showtell.errors import ShowtellError, some
from showtell.io.streams import batched, prefetched
from showtell.model_folder.folder import ModelFolder
from showtell.search.phrases import RequiredPhrases, detected_phrases
from showtell.vision.extractors import open_extractor
from showtell.vision.grids import Grid
from showtell.vision.identity import ExtractorId
from showtell.vision.photos import Photo, photo_name, read_picture
from showtell.vision.regions import Detector
from showtell.vision.store import Rows

BATCH = 32
MAX_BEAMS_AN_IMAGE = 2 * MAX_BEAM  # each forced word doubles them

Item = Photo | tuple[Photo, ...]  # what one text describes
Extracted = list[list[Rows]]  # what one extractor gives for a batch, by item and then by photo

log = logging.getLogger(__name__)


class PhotoCaptioner:
    """Its extractors load with the first photo, so a model of imported features opens too."""

    def __init__(self, folder: ModelFolder, device: torch.device, precision: str) -> None:
        self.folder = folder
        self._warned_counts: set[int] = set()
        self._device = device
        self._precision = precision
        if folder.classes and not any(net.card.settings.source for net in folder.networks()):
            raise ShowtellError(f"{folder.path} has a built-in network. Leave out `network`.")
        self.generator = CaptionGenerator(folder, device, precision)
        for warning in self.generator.warnings:
            log.warning("warning: %s", warning)
        self._extra_words: list[str] = []

    @cached_property
    def _identities(self) -> list[ExtractorId]:
        return self.folder.photo_extractors()

    @cached_property
    def _extractors(self) -> dict[str, Grid | Detector]:
        distinct = {identity.key: identity for identity in self._identities}
        return {
            key: open_extractor(identity, self._device, self.folder.path)
            for key, identity in distinct.items()
        }

    def _learn(self, words: Iterable[str]) -> None:
        """With frozen word vectors, make room for words that training never saw."""
        known = {*self.generator.vocabulary.words, *self._extra_words}
        new = [word for word in words if word not in known]
        if new and self.generator.members[0].card.vector_width:
            self._extra_words += new
            self.generator = CaptionGenerator(
                self.folder, self._device, self._precision, self._extra_words
            )

    def required(self, must_say: Sequence[str], options: Options) -> RequiredPhrases:
        """Check a request, and turn the words that it forces into phrases."""
        if options.sample and (must_say or self.folder.card.settings.decode.constraints):
            raise ShowtellError("sampling cannot force words. Leave out one of the two.")
        names = list(dict.fromkeys(must_say))
        if len(names) > MAX_CONSTRAINTS:
            raise ShowtellError(f"at most {MAX_CONSTRAINTS} words can be forced, not {len(names)}.")
        if self.generator.width(options) * 2 ** len(names) > MAX_BEAMS_AN_IMAGE:
            raise ShowtellError(
                f"forcing {len(names)} words limits the beam to {MAX_BEAMS_AN_IMAGE >> len(names)}."
            )
        phrases = list(self._split(names)) if names else []
        self._learn(word for phrase in phrases for word in phrase)
        for name, phrase in zip(names, phrases, strict=True):
            if not phrase or any(word not in self.generator.vocabulary.ids for word in phrase):
                raise ShowtellError(
                    f"{self.folder.path} cannot say '{name}': it is not in its vocabulary. "
                    "Choose another word, or train with `word_vectors:` that hold it."
                )
        return {name: [phrase] for name, phrase in zip(names, phrases, strict=True)}

    def check_count(self, photos: int, item: str) -> None:
        """Whether the model can take an item of so many photos."""
        trained = self.folder.card.photos
        if not 1 <= photos <= MAX_PHOTOS:
            raise ShowtellError(f"{item} has {photos} photos, but may have 1 to {MAX_PHOTOS}.")
        if trained < photos and photos not in self._warned_counts:
            self._warned_counts.add(photos)
            text = "warning: an item has %d photos, but %s was trained on items of at most %d"
            log.warning(text, photos, self.folder.path, trained)

    def each(
        self, items: Iterable[Item], options: Options, must_say: Sequence[str], first: int = 0
    ) -> Iterator[Caption | ShowtellError]:
        """In order and in constant memory. A bad photo yields its error, and costs only itself.

        `first` counts the captions of earlier calls, so that each photo has its own seed.
        """
        wanted = self.required(must_say, options)
        count = first
        rule = None if wanted else self.folder.card.settings.decode.constraints
        if rule and isinstance(detector := self._extractors[self._identities[-1].key], Detector):
            self._learn(word for name in detector.classes for form in forms(name) for word in form)
        for errors, rows in self._extracted(items):
            found = [detected_phrases(item, rule) if rule else wanted for item in rows[-1]]
            needed = rule.needed if rule else len(wanted)
            captions = self.generator.generate(self._features(rows), options, found, needed, count)
            count += len(captions)
            done = map(self.generator.with_boxes, captions, _column(rows[0], "boxes"))
            yield from (error or next(done) for error in errors)

    def log_probs(self, items: Sequence[Item], texts: Sequence[str]) -> list[float]:
        captions = iter(self._encoded(texts))
        found = []
        # An item that stands beside several texts is extracted once.
        runs = [list(run) for _, run in groupby(items, _identity)]
        repeats = (len(run) for run in runs)
        for errors, rows in self._extracted(run[0] for run in runs):
            for error in filter(None, errors):
                raise error
            places = [i for i in range(len(errors)) for _ in range(next(repeats))]
            features = [[arrays[i] for i in places] for arrays in self._features(rows)]
            found += self.generator.follow(features, [[next(captions)] for _ in places])
        return [hypothesis.log_prob for (hypothesis,) in found]

    def _split(self, texts: Sequence[str]) -> Iterator[list[str]]:
        return split(texts, self.folder.card.language, self.folder.card.wording)

    def _encoded(self, texts: Sequence[str]) -> list[list[int]]:
        vocabulary = self.folder.vocabulary
        room = min(net.max_steps for net in self.generator.nets)
        unknown = dict[str, None]()
        encoded = []
        for text, tokens in zip(texts, self._split(texts), strict=True):
            # The model's own captions are split already, and spaCy might split them further.
            spaced = text.split()
            words = (
                spaced
                if all(vocabulary.ids.get(w, PAD) not in (PAD, BOS, EOS) for w in spaced)
                else tokens
            )
            unknown |= dict.fromkeys(word for word in words if word not in vocabulary.ids)
            encoded.append(self.generator.with_end(words))
            expect(words and len(encoded[-1]) <= room, "each text", f"1 to {room - 1} words", text)
        if unknown:
            log.warning(
                "warning: %s scores these words as <unk>: %s", self.folder.path, some(unknown)
            )
        return encoded

    def _features(self, rows: list[Extracted]) -> Features:
        return [_column(member, "features") for member in rows[: len(self.generator.nets)]]

    def _extracted(
        self, items: Iterable[Item]
    ) -> Iterator[tuple[list[ShowtellError | None], list[Extracted]]]:
        """By the batch: each item's error, and for each extractor the rows of those with none."""
        extractors = self._extractors

        def prepare_photo(photo: Photo) -> dict[str, Rows]:
            picture = read_picture(photo, self.folder.card.window)
            if picture.has_more_pages:
                log.warning("warning: %s: only its first page or frame is read", photo_name(photo))
            return {key: extractor.prepare(picture.image) for key, extractor in extractors.items()}

        def prepare(item: Item) -> list[dict[str, Rows]] | ShowtellError:
            photos = photos_in(item)
            try:
                name = f"the item of {photo_name(photos[0])}" if photos else "an item"
                self.check_count(len(photos), name)
                return [*map(prepare_photo, photos)]
            except ShowtellError as error:
                return error

        size = max(1, BATCH // self.folder.card.photos)
        for batch in batched(prefetched(prepare, items, threads=2, ahead=8), size):
            errors = [item if isinstance(item, ShowtellError) else None for item in batch]
            good = [item for item in batch if not isinstance(item, ShowtellError)]
            rows = {}
            for key, extract in extractors.items():
                by_photo = iter(extract([photo[key] for item in good for photo in item]))
                rows[key] = [list(islice(by_photo, len(item))) for item in good]
            yield errors, [rows[identity.key] for identity in self._identities]


def photos_in(item: Item) -> tuple[Photo, ...]:
    return item if isinstance(item, tuple) else (item,)


def _identity(item: Item) -> list[object]:
    """Paths are compared by their text. Any other photo is the same only as itself."""
    return [photo if isinstance(photo, str | PathLike) else id(photo) for photo in photos_in(item)]


def _column(items: Extracted, column: str) -> list[list[np.ndarray]]:
    return [[photo[column] for photo in item] for item in items]
