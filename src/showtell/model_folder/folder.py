"""Model folders: model.json, vocabulary.json, history.json and weights.safetensors.

An ensemble has no weights of its own, but a model folder for each member under members/.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from showtell.config.model import Model
from showtell.config.section import Section, explain
from showtell.datasets.words import Vocabulary
from showtell.errors import ShowtellError, listing, some
from showtell.io.files import atomic, publish, read_json, write_bytes, write_json
from showtell.io.formats import MODEL
from showtell.pretrained.locate import locate_pinned, weights_digest
from showtell.vision.identity import ExtractorId
from showtell.vision.store import Store

CARD = "model.json"
WEIGHTS = "weights.safetensors"

log = logging.getLogger(__name__)


class Card(Section):
    format: int = MODEL.number
    settings: Model
    language: str = "en"
    max_words: int
    features: int = 0  # their width
    vector_width: int | None = None
    vectors_source: str | None = None
    vectors_sha256: str | None = None
    vectors_commit: str | None = None
    extractor: ExtractorId = ExtractorId()
    detector: ExtractorId = ExtractorId()  # that finds the constraints
    members: int = 0

    def with_settings(self, **changes: Any) -> "Card":
        return self.model_copy(update={"settings": self.settings.model_copy(update=changes)})

    def steps(self, setting: int | str) -> int:
        """Of a search; `auto` is room for the longest training caption and its end token."""
        return self.max_words + 1 if isinstance(setting, str) else setting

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

    @classmethod
    def open(cls, path: str | Path) -> "ModelFolder":
        path = Path(path).expanduser()
        if not (path / CARD).is_file():
            raise ShowtellError(
                f"{path}: not a model folder, as it has no {CARD}. Trained ones lie in models/; "
                "`showtell import-m2` makes one from the M2 authors' checkpoint."
            )
        stored = MODEL.upgrade(read_json(path / CARD), path)
        network = stored.get("settings", {}).get("network") or {}
        if network.get("unmasked") and not network.get("rows"):  # so 0.1.0 wrote it for a backbone
            network["unmasked"] = False
        try:
            card = Card.model_validate(stored)
        except ValidationError as error:
            raise ShowtellError(listing(f"{path / CARD}", explain(error, Card, ""))) from None
        words = read_json(path / "vocabulary.json")
        return cls(path, card, Vocabulary(words), read_json(path / "history.json"))

    def networks(self) -> list["ModelFolder"]:
        """The folders that hold weights: this one, or an ensemble's members."""
        members = [self.path / "members" / str(i) for i in range(self.card.members)]
        return [ModelFolder.open(member) for member in members] or [self]

    def save(
        self, out: Path, weights: bytes | None = None, members: Sequence["ModelFolder"] = ()
    ) -> None:
        """Write it to `out`: with these weights or members, or else with its own."""
        if weights is None and not members and self.card.members:
            members = self.networks()
        with atomic(out) as draft:
            card = self.card.model_copy(update={"members": len(members)})
            write_json(draft / CARD, card.model_dump(mode="json"), indent=1)
            write_json(draft / "vocabulary.json", self.vocabulary.words, indent=0)
            write_json(draft / "history.json", self.history, indent=1)
            for i, member in enumerate(members):
                member.save(draft / "members" / str(i))
            if weights is not None:
                write_bytes(draft / WEIGHTS, weights)
            elif not members:
                publish(self.path / WEIGHTS, draft / WEIGHTS)

    def word_vectors(self) -> Path:
        source, sha256 = str(self.card.vectors_source), self.card.vectors_sha256
        return locate_pinned(
            source,
            self.card.vectors_commit,
            self.path,
            lambda p: sha256 in (None, weights_digest(p)),
        )

    def check_features(self, extractor: ExtractorId, width: int | None = None) -> None:
        """Refuse features that this network was not trained on. Imported ones tell only a width."""
        own = self.card.extractor
        both_known = own.sha256 and extractor.sha256
        if width not in (None, self.card.features) or (both_known and not own.matches(extractor)):
            raise ShowtellError(
                f"{self.path} reads features {self.card.features} wide from {own}, but "
                f"these are {f'{width} wide ' if width else ''}from {extractor}. "
                "Give the model the `extractor:` that it was trained with."
            )
        if width and not both_known and own.name != extractor.name:
            log.warning(
                "warning: %s was trained on %s; of %s only the width can be checked",
                *(self.path, own, extractor),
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
