"""Model folders: model.json, vocabulary.json, history.json, weights.safetensors and digests.json.

An ensemble has no weights of its own, but a model folder for each member under members/.
"""

import hashlib
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from showtell.config.model import Model
from showtell.config.section import Section, explain
from showtell.datasets.words import Vocabulary, Wording, write
from showtell.errors import ShowtellError, listing, some
from showtell.io import migrations
from showtell.io.files import (
    atomic,
    digest,
    file_digest,
    publish,
    read_json,
    write_bytes,
    write_json,
)
from showtell.io.formats import MODEL
from showtell.model_folder.confidence import CONFIDENCE, Confidence
from showtell.model_folder.neighbours import FILES
from showtell.model_folder.trained_on import TRAINED_ON, UNKNOWN, TrainedOn
from showtell.pretrained.locate import locate_pinned, weights_digest
from showtell.vision.identity import ExtractorId
from showtell.vision.levels import Window
from showtell.vision.picture_keys import has_other_window
from showtell.vision.store import Store

CARD = "model.json"
WEIGHTS = "weights.safetensors"
WORDS = "vocabulary.json"
DIGESTS = "digests.json"  # older folders have none
# The fields of a card that are written only where they differ from their defaults.
_OPTIONAL = ("labelled_by", "network_code", "window", "photos", "wording", "capitals", "no_repeat")
HERE = "$EXPORT/"  # begins the paths by which an exported folder names what it carries

log = logging.getLogger(__name__)


class Card(Section):
    format: int = MODEL.number
    settings: Model
    language: str = "en"
    wording: Wording = "words"
    capitals: dict[str, str] = {}  # of the words that its sentences spell with any
    max_words: int
    no_repeat: int = 0  # what `auto` stands for, by its training texts
    features: int = 0  # their width
    vector_width: int | None = None
    vectors_source: str | None = None
    vectors_sha256: str | None = None
    vectors_commit: str | None = None
    extractor: ExtractorId = ExtractorId()
    detector: ExtractorId = ExtractorId()  # that finds the constraints
    window: Window | None = None  # in which it has seen photos of more than 8 bits
    members: int = 0
    photos: int = 1  # the most that an item of its training had
    labelled_by: list[str] = []  # the models that wrote its training captions
    network_code: str | None = None  # a digest of the files of a user's network

    def with_settings(self, **changes: Any) -> "Card":
        return self.model_copy(update={"settings": self.settings.model_copy(update=changes)})

    def steps(self, setting: int | str) -> int:
        """How many steps a search takes. `auto` fits the longest training caption and its end."""
        return self.max_words + 1 if isinstance(setting, str) else setting

    def other_window(self, stores: Sequence[Store]) -> list[str]:
        """A warning, if these stores' deep photos were not shown as in training."""
        if not any(has_other_window(store.digests, self.window) for store in stores):
            return []
        stated = list(self.window) if self.window else "null"
        return [
            "This model saw photos of more than 8 bits in another range than this data set shows. "
            f"Give the data set `window: {stated}`."
        ]

    def repeat_limit(self, setting: int | str | None) -> int:
        """The length of the n-grams that a search says only once; 0 for none."""
        return setting if isinstance(setting, int) else self.no_repeat

    def text_of(self, words: Sequence[str]) -> str:
        return write([self.capitals.get(word, word) for word in words], self.wording)

    def unread_rows(self, store: Store) -> list[str]:
        """A warning, if `rows` would cut what looks like an imported grid."""
        counts = {store.count(name) for name in store.names}
        rows = self.settings.network.rows if self.settings.network else None
        if store.extractor.settings or len(counts) > 1 or not rows or rows >= max(counts):
            return []
        return [
            f"Each image in {store.path} has {max(counts)} rows, and the network reads only the "
            f"first {rows}. For a grid that is the photo's top: set network.rows to null."
        ]


@dataclass
class ModelFolder:
    path: Path
    card: Card
    vocabulary: Vocabulary
    history: list[dict[str, Any]]  # one entry an epoch
    classes: Sequence[type] = ()  # of users' networks, given by the user
    confidence: Confidence | None = None

    @classmethod
    def open(
        cls, path: str | Path, classes: Sequence[type] = (), ensemble: Path | None = None
    ) -> "ModelFolder":
        path = Path(os.path.expanduser(path))
        if not os.path.isfile(path / CARD):
            raise ShowtellError(
                f"{path}: not a model folder, as it has no {CARD}. Trained ones lie in models/; "
                "`showtell import-m2` makes one from the M2 authors' checkpoint."
            )
        stored = MODEL.upgrade(read_json(path / CARD), path)
        migrations.mend_model_card(stored)
        try:
            card = Card.model_validate(_placed(stored, ensemble or path))
        except ValidationError as error:
            raise ShowtellError(listing(f"{path / CARD}", explain(error, Card, ""))) from None
        if lacking := [n for n in (WORDS, "history.json") if not (path / n).is_file()]:
            raise ShowtellError(f"{path}: it lacks {some(lacking)}. Copy the whole model folder.")
        words = read_json(path / WORDS)
        _check(path, WORDS, digest(words))
        if not (isinstance(words, list) and Vocabulary(map(str, words)).words == words):
            raise ShowtellError(f"{path / WORDS}: damaged. Restore it from a copy.")
        folder = cls(path, card, Vocabulary(words), read_json(path / "history.json"), classes)
        if folder._has(CONFIDENCE):
            folder.confidence = Confidence.read(folder.checked(CONFIDENCE))
        return folder

    def _has(self, name: str) -> bool:
        """Whether it has a file that not all folders have, or was saved with it."""
        digests = self.path / DIGESTS
        saved = read_json(digests) if digests.exists() else {}
        return (self.path / name).exists() or (isinstance(saved, dict) and name in saved)

    def digest_of(self, name: str) -> str:
        """A file's digest. Refuses the file if it is not the one that was saved."""
        if not (self.path / name).is_file():
            raise ShowtellError(f"{self.path}: it lacks {name}. Copy the whole model folder.")
        _check(self.path, name, found := file_digest(self.path / name))
        return found

    def weights_digest(self) -> str:
        return self.digest_of(WEIGHTS)

    def checked(self, *names: str) -> Path:
        for name in names:
            self.digest_of(name)
        return self.path

    @cached_property
    def trained_on(self) -> TrainedOn:
        """Read only when it is asked for, since it can be long. Set it to save another."""
        digests = self.path / DIGESTS
        if digests.exists() and TRAINED_ON in read_json(digests):
            self.digest_of(TRAINED_ON)
        return TrainedOn.read(self.path)

    def networks(self) -> list["ModelFolder"]:
        """The folders that hold weights: this one, or an ensemble's members."""
        members = [self.path / "members" / str(i) for i in range(self.card.members)]
        return [ModelFolder.open(member, self.classes, self.path) for member in members] or [self]

    def save(
        self,
        out: Path,
        weights: bytes | None = None,
        members: Sequence["ModelFolder"] = (),
        neighbours: Path | None = None,
    ) -> None:
        """Write it to `out`: with these weights or members, or else with its own."""
        if weights is None and not members and self.card.members:
            members = self.networks()
        with atomic(out) as draft:
            card = self.card.model_copy(update={"members": len(members)})
            unused = {k for k in _OPTIONAL if getattr(card, k) == Card.model_fields[k].default}
            write_json(draft / CARD, card.model_dump(mode="json", exclude=unused), indent=1)
            write_json(draft / WORDS, self.vocabulary.words, indent=0)
            write_json(draft / "history.json", self.history, indent=1)
            for i, member in enumerate(members):
                member.save(draft / "members" / str(i))
            digests = {WORDS: digest(self.vocabulary.words)}
            if weights is not None:
                write_bytes(draft / WEIGHTS, weights)
                digests[WEIGHTS] = hashlib.sha256(weights).hexdigest()
            elif not members:
                digests[WEIGHTS] = self.weights_digest()
                publish(self.path / WEIGHTS, draft / WEIGHTS)
            if neighbours:
                for name in FILES:
                    digests[name] = file_digest(neighbours / name)
                    publish(neighbours / name, draft / name)
            if self.confidence:
                self.confidence.write(draft)
                digests[CONFIDENCE] = file_digest(draft / CONFIDENCE)
            if self.trained_on != UNKNOWN:
                self.trained_on.write(draft)
                digests[TRAINED_ON] = file_digest(draft / TRAINED_ON)
            write_json(draft / DIGESTS, digests, indent=1)

    def photo_extractors(self) -> list[ExtractorId]:
        """What a photo goes through: each network's extractor, and last any detector of words."""
        from showtell.vision.extractors import for_photos  # here, since it loads torch

        cards = [network.card for network in self.networks()]
        extractors = [for_photos(card.extractor, card.features) for card in cards]
        return [*extractors, self.card.detector] if self.card.detector.name else extractors

    def word_vectors(self) -> Path:
        source = str(self.card.vectors_source)
        sha256 = self.card.vectors_sha256
        return locate_pinned(
            source,
            self.card.vectors_commit,
            self.path,
            lambda p: sha256 in (None, weights_digest(p)),
        )

    def check_features(self, extractor: ExtractorId, width: int | None = None) -> None:
        """Refuse features that this network was not trained on. Imported ones tell only a width."""
        known = self.card.extractor
        both_known = known.sha256 and extractor.sha256
        if width not in (None, self.card.features) or (both_known and not known.matches(extractor)):
            raise ShowtellError(
                f"{self.path} reads features {self.card.features} wide from {known}, but "
                f"these are {f'{width} wide ' if width else ''}from {extractor}. "
                "Give the model the `extractor:` that it was trained with."
            )
        if width and not both_known and known.name != extractor.name:
            log.warning(
                "warning: %s was trained on %s; of %s only the width can be checked",
                self.path,
                known,
                extractor,
            )


def _placed(stored: Any, export: Path) -> Any:
    """A stored card, with the paths into an exported folder made absolute."""
    if isinstance(stored, dict):
        return {key: _placed(value, export) for key, value in stored.items()}
    if isinstance(stored, str) and stored.startswith(HERE):
        return str(export.absolute() / stored.removeprefix(HERE))
    return stored


def _check(folder: Path, name: str, found: str) -> None:
    saved = read_json(folder / DIGESTS) if (folder / DIGESTS).exists() else {name: found}
    if not isinstance(saved, dict) or saved.get(name) != found:
        raise ShowtellError(
            f"{folder / name}: damaged or changed since the model was saved. Restore it from a "
            f"copy, or build the model again. If you changed it on purpose, move {DIGESTS} away."
        )


def check_same_words(vocabularies: Mapping[str, Vocabulary]) -> None:
    (first, words), *others = ((name, v.words) for name, v in vocabularies.items())
    for name, other in others:
        if other != words:
            apart = sorted(set(words) ^ set(other))
            raise ShowtellError(
                f"an ensemble's members must share a vocabulary, but {first} has {len(words)} "
                f"words and {name} has {len(other)} ({some(apart, 5) or 'in another order'}). "
                "Give them the same `text:` settings."
            )
