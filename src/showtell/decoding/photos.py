"""Captions for photos, through the extractors that the model was trained on."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import torch

from showtell.config.model import MAX_BEAM, MAX_CONSTRAINTS
from showtell.datasets.words import tokenize
from showtell.decoding.generator import Caption, CaptionGenerator, with_boxes
from showtell.errors import ShowtellError
from showtell.io.streams import batched, prefetched
from showtell.model_folder.folder import ModelFolder
from showtell.search.phrases import RequiredPhrases, detected_phrases, forms
from showtell.vision.extractors import open_extractor
from showtell.vision.grids import Grid
from showtell.vision.identity import ExtractorId
from showtell.vision.photos import Photo, load_photo
from showtell.vision.regions import Detector
from showtell.vision.store import Rows

BATCH = 32
MAX_BEAMS_AN_IMAGE = 2 * MAX_BEAM  # each forced word doubles them


class PhotoCaptioner:
    """Its extractors load with the first photo, so a model of imported features opens too."""

    def __init__(self, folder: ModelFolder, device: torch.device, precision: str) -> None:
        self.folder, self._device, self._precision = folder, device, precision
        self.generator = CaptionGenerator(folder, device, precision)
        self._extra_words: list[str] = []

    @cached_property
    def _identities(self) -> list[ExtractorId]:
        """Each member's extractor, and last the detector of the model's constraints, if any."""
        detector = self.folder.card.detector
        return [m.card.extractor for m in self.generator.members] + [detector] * bool(detector.name)

    @cached_property
    def _extractors(self) -> dict[str, Grid | Detector]:
        distinct = {identity.key: identity for identity in self._identities}.items()
        return {key: open_extractor(one, self._device, self.folder.path) for key, one in distinct}

    def _learn(self, words: Iterable[str]) -> None:
        """With frozen word vectors, make room for words that training never saw."""
        known = {*self.generator.vocabulary.words, *self._extra_words}
        new = [word for word in words if word not in known]
        if new and self.generator.members[0].card.vector_width:
            self._extra_words += new
            self.generator = CaptionGenerator(
                self.folder, self._device, self._precision, self._extra_words
            )

    def required(self, must_say: Sequence[str], beam: int | None) -> RequiredPhrases:
        """Check a request, and turn the words that it forces into phrases."""
        if beam is not None and not 1 <= beam <= MAX_BEAM:
            raise ShowtellError(f"the beam must be from 1 to {MAX_BEAM}, not {beam}.")
        names = list(dict.fromkeys(must_say))
        if len(names) > MAX_CONSTRAINTS:
            raise ShowtellError(f"at most {MAX_CONSTRAINTS} words can be forced, not {len(names)}.")
        if (beam or self.generator.settings.beam) * 2 ** len(names) > MAX_BEAMS_AN_IMAGE:
            raise ShowtellError(
                f"forcing {len(names)} words limits the beam to {MAX_BEAMS_AN_IMAGE >> len(names)}."
            )
        phrases = list(tokenize(names, self.folder.card.language)) if names else []
        self._learn(word for phrase in phrases for word in phrase)
        for name, phrase in zip(names, phrases, strict=True):
            if not phrase or any(word not in self.generator.vocabulary.ids for word in phrase):
                raise ShowtellError(
                    f"{self.folder.path} cannot say '{name}': it is not in its vocabulary. "
                    "Choose another word, or train with `word_vectors:` that hold it."
                )
        return {name: [phrase] for name, phrase in zip(names, phrases, strict=True)}

    def each(
        self, photos: Iterable[Photo], beam: int | None, attention: bool, must_say: Sequence[str]
    ) -> Iterator[Caption | ShowtellError]:
        """In order and in constant memory. A bad photo yields its error, and costs only itself."""
        wanted, extractors = self.required(must_say, beam), self._extractors
        keys = [identity.key for identity in self._identities]
        rule = None if wanted else self.folder.card.settings.decode.constraints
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
            found = [detected_phrases(r, rule) if rule else wanted for r in rows[keys[-1]]]
            captions = self.generator.generate(
                [[r["features"] for r in rows[key]] for key in keys[: len(self.generator.nets)]],
                beam=beam,
                explain=attention,
                required=found,
                needed=rule.needed if rule else len(wanted),
            )
            done = map(with_boxes, captions, (r["boxes"] for r in rows[keys[0]]))
            yield from (one if isinstance(one, ShowtellError) else next(done) for one in batch)
