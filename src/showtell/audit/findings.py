"""The audit of one data set: from its store, texts and photos to a list, worst first."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from showtell.audit import photos
from showtell.audit.captions import misfits
from showtell.datasets.items import has_photos, photos_of, photos_of_all
from showtell.datasets.separation import Digests, Image, copies, deal_folds, first_of_each
from showtell.io.progress import Progress
from showtell.vision.item_rows import embedding
from showtell.vision.near_copies import joined_digests
from showtell.vision.store import Store

FOLDS = 10


class Finding(NamedTuple):
    """A row of audit.csv."""

    image: str
    caption: str
    finding: str  # caption, copy or photo
    score: float  # from 0 to 1; higher is worse
    split: str
    note: str = ""
    copy_of: str = ""


class Audit:
    """`items` are those of the list of captions. `listed` has each photo's [key, path], if any."""

    def __init__(
        self,
        store: Store,
        items: Sequence[dict[str, Any]],
        listed: Mapping[str, Sequence[str]],
        threads: int = 1,
    ) -> None:
        self.store = store
        self.threads = threads
        self.items = [item for item in items if has_photos(store.index, item["name"])]
        self.names = photos_of_all(item["name"] for item in self.items)
        self.places = {name: place for place, name in enumerate(self.names)}
        has_pixels = all(name in listed for name in self.names)
        self.listed = [listed[name] for name in self.names] if has_pixels else None
        self.items_with = defaultdict(list)  # by the photo's place
        for item in self.items:
            for photo in photos_of(item["name"]):
                self.items_with[self.places[photo]].append(item)

    def findings(self) -> list[Finding]:
        found = [*self.of_photos(), *self.of_copies(), *self.of_captions()]
        return sorted(found, key=lambda finding: -finding.score)

    @cached_property
    def embeddings(self) -> np.ndarray:
        """[photos, D], centred: the mean of a photo's rows, and after it any summary row."""
        parts = 2 if self.store.extractor.has_summary else 1
        found = np.empty((len(self.names), parts, self.store.width), np.float32)
        progress = Progress("reading", len(self.names), "photos")
        for place, name in enumerate(progress.over(self.names)):
            rows = self.store.read(name).astype(np.float32)
            found[place] = _unit(np.stack([rows.mean(0), rows[-1]][:parts]))
        found -= found.mean(0)
        return _unit(found.reshape(len(found), -1))

    @cached_property
    def nearest(self) -> photos.Nearest:
        return photos.nearest(_unit(self.embeddings[:, -self.store.width :]))

    @cached_property
    def blank(self) -> set[int]:
        return set(photos.blank_frames(self.listed, self.threads)) if self.listed else set()

    @cached_property
    def copies(self) -> photos.Pairs:
        pairs = photos.copies(self.nearest, self.listed)
        stored = self.store.digests_by_name()
        digests: Digests = {name: stored[name] for name in self.names}
        if self.listed:  # a much smaller copy's features may be far from its original's
            paths = {name: path for name, (_, path) in zip(self.names, self.listed, strict=True)}
            digests = joined_digests(paths, digests)
        for first, *others in copies(digests):
            pairs |= {(self.places[first], self.places[other]): 1.0 for other in others}
        return {pair: score for pair, score in pairs.items() if self.blank.isdisjoint(pair)}

    @cached_property
    def first_copy(self) -> dict[int, int]:
        return first_of_each(self.copies)

    def of_captions(self) -> Iterator[Finding]:
        """Every caption. Copies and groups share a fold, so that none vouches for another."""
        items = [item for item in self.items if item["captions"]]
        same = {name: str(self.first_copy.get(place, place)) for name, place in self.places.items()}
        images = [Image.of(item["name"], same, item.get("groups", ())) for item in items]
        folds = deal_folds(images, FOLDS)
        if len(set(folds.values())) < 2:
            return
        scores = misfits(
            np.stack([self._embedding_of(item["name"]) for item in items]),
            [item["captions"] for item in items],
            np.array([folds[item["name"]] for item in items]),
        )
        texts = ((item, text) for item in items for text in item["captions"])
        for (item, text), score in zip(texts, scores, strict=True):
            yield Finding(item["name"], text, "caption", score, item["split"])

    def _embedding_of(self, item: str) -> np.ndarray:
        rows = [self.embeddings[self.places[photo], None] for photo in photos_of(item)]
        return embedding(rows, has_summary=True)

    def of_copies(self) -> Iterator[Finding]:
        """Each photo that has a copy, with the one that is most like it."""
        splits = defaultdict[int, set[str]](set)
        for photo, first in self.first_copy.items():
            splits[first] |= self._splits_of(photo)
        best: dict[int, tuple[float, int]] = {}
        for pair, score in self.copies.items():
            for photo, other in (pair, pair[::-1]):
                best[photo] = max(best.get(photo, (0, 0)), (score, other))
        for photo, (score, other) in sorted(best.items()):
            crossed = sorted(splits[self.first_copy[photo]])
            note = f"crosses {' and '.join(crossed)}" if len(crossed) > 1 else ""
            yield self._of_photo(photo, "copy", score, note)._replace(copy_of=self.names[other])

    def of_photos(self) -> Iterator[Finding]:
        for photo in sorted(self.blank):
            yield self._of_photo(photo, "photo", 1.0, "blank")
        for photo, score in photos.outliers(self.nearest).items():
            if photo not in self.blank:
                yield self._of_photo(photo, "photo", score, "unlike the others")

    def _splits_of(self, photo: int) -> set[str]:
        return {item["split"] for item in self.items_with[photo]}

    def _of_photo(self, photo: int, finding: str, score: float, note: str) -> Finding:
        caption = next((text for item in self.items_with[photo] for text in item["captions"]), "")
        splits = " and ".join(sorted(self._splits_of(photo)))
        return Finding(self.names[photo], caption, finding, score, splits, note)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-6)
