"""Crops or extracted rows, kept by the digest of their photo so that none is computed twice.

A cache is a folder of small stores, its *parts*. Jobs add parts as they go, several jobs at once,
and so a kill loses at most one part. `gather` finally joins them into the published store, which
then is the only part.

A forced job must not use what was saved before it was forced. So its parts are named
`{time of forcing}-{digest}.h5`, it sees no older ones, and readers prefer the latest.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from showtell.cache.attempts import note_saved_work
from showtell.errors import ShowtellError
from showtell.io.files import DRAFTS, publish
from showtell.io.files import digest as digest_of
from showtell.io.locks import locked
from showtell.io.progress import Progress
from showtell.vision.identity import ExtractorId
from showtell.vision.store import Rows, Store, checksum, write_store

WHOLE = "whole.h5"  # the part that is also the published store
PART_BYTES = 64 << 20
PART_IMAGES = 256


class Entry(NamedTuple):
    """Where an image's rows lie. Its part is open only until the search moves on."""

    digest: str
    part: Store
    name: str  # of the image within that part


class RowCache:
    def __init__(self, folder: Path, forced: int = 0) -> None:
        """`forced` is the time at which the job was forced, or 0."""
        self.folder = folder
        self.forced = forced

    def digests(self) -> set[str]:
        """Of the images that this job may use."""
        found: set[str] = set()
        for part in _open_parts(self._paths()):
            if _forced_at(part.path) >= self.forced:
                found.update(part.digests)
        return found

    def missing(self, digests: Iterable[str]) -> list[str]:
        have = self.digests()
        return [digest for digest in dict.fromkeys(digests) if digest not in have]

    def add(self, images: Iterable[tuple[str, Rows]]) -> None:
        """Keep (digest, rows) pairs, writing a part whenever enough of them have come."""
        waiting: dict[str, Rows] = {}
        size = 0
        for digest, rows in images:
            waiting[digest] = rows
            size += sum(values.nbytes for values in rows.values())
            if size >= PART_BYTES or len(waiting) >= PART_IMAGES:
                self._write_part(waiting)
                waiting = {}
                size = 0
        if waiting:
            self._write_part(waiting)
        if self.forced:
            self._delete_superseded_parts()

    def take(self, digests: Iterable[str]) -> Iterator[tuple[str, Rows]]:
        """These images' rows, in the order that reads fastest."""
        for entry in self._entries(digests):
            yield entry.digest, entry.part.rows(entry.name)

    def borrow(self, digests: Iterable[str], parts: Iterable[Path]) -> int:
        """Copy those of these images that other caches' parts have. Returns how many."""
        wanted = set(digests)
        if self.forced or not wanted:
            return 0
        self.add((entry.digest, entry.part.rows(entry.name)) for entry in _search(parts, wanted))
        return len(wanted & self.digests())

    def take_back(self, store: Path) -> None:
        """If this folder was deleted, start again from the store that was published from it."""
        if not store.exists() or (self.folder / WHOLE).exists():
            return
        with Store(store) as published:
            came_from_here = published.rows_key == self.folder.name
        if came_from_here:
            publish(store, self.folder / WHOLE)

    def gather(self, digests: Mapping[str, str], extractor: ExtractorId, out: Path) -> None:
        """Publish a store of the images that `digests` names. It replaces the parts."""
        names = defaultdict[str, list[str]](list)  # copies of a photo share a digest
        for name, digest in digests.items():
            names[digest].append(name)
        progress = Progress(f"writing {out}", len(names), "images")
        whole = self.folder / WHOLE

        def images() -> Iterator[tuple[str, Rows]]:
            for digest, rows in progress.over(self.take(names)):
                for name in names[digest]:
                    yield name, rows

        with locked(self.folder):
            # A store is laid out before its rows arrive, so a first pass finds their sizes.
            counts: dict[str, int] = {}
            checksums: dict[str, str] = {}
            for digest, part, name in self._entries(names):
                counts[digest] = part.count(name)
                checksums[digest] = part.checksums[part.index[name]]
            write_store(
                whole,
                digests,
                [counts[digest] for digest in digests.values()],
                images(),
                extractor,
                [checksums[digest] for digest in digests.values()],
                rows_key=self.folder.name,
            )
            publish(whole, out)
            for path in [*self._paths(), *self.folder.glob(DRAFTS)]:
                if path != whole:
                    path.unlink()

    def _paths(self) -> list[Path]:
        return list(self.folder.glob("*.h5"))

    def _entries(self, digests: Iterable[str]) -> Iterator[Entry]:
        """One for each of these images, all of which must be here."""
        wanted = set(digests)
        lacking = len(wanted)
        for entry in _search(self._paths(), wanted):
            lacking -= 1
            yield entry
        if lacking:
            raise ShowtellError(
                f"saved work was deleted: {self.folder} lacks {lacking} images. "
                "Delete the rest of that folder, and run again."
            )

    def _write_part(self, images: dict[str, Rows]) -> None:
        # Named by content, so that a resumed job reads them in the same order as an unbroken one.
        name = f"{digest_of(list(images))}.h5"
        if self.forced:
            name = f"{self.forced}-{name}"
        checksums = []
        for digest, rows in images.items():
            if "features" in rows:  # crops have no checksum
                value = checksum(rows)
                # Imported rows have no photo, and their digest is this checksum already.
                checksums.append("" if value == digest else value)
        counts = [len(rows["boxes"]) for rows in images.values()]
        digests = {digest: digest for digest in images}  # a part names its images by their digests
        write_store(self.folder / name, digests, counts, images.items(), ExtractorId(), checksums)
        note_saved_work()

    def _delete_superseded_parts(self) -> None:
        """An older part goes once all its images are computed anew. Other shards may need it."""
        renewed = self.digests()
        for part in _open_parts(self._paths()):
            if _forced_at(part.path) < self.forced and renewed.issuperset(part.digests):
                part.path.unlink(missing_ok=True)


def _forced_at(part: Path) -> int:
    time, hyphen, _ = part.name.partition("-")
    return int(time) if hyphen else 0


def _open_parts(paths: Iterable[Path]) -> Iterator[Store]:
    """One at a time, the latest forced ones first."""
    for path in sorted(paths, key=lambda path: (-_forced_at(path), path)):
        try:
            part = Store(path)
        except ShowtellError:
            if not path.exists():  # another shard has just deleted it
                continue
            raise
        with part:
            yield part


def _search(parts: Iterable[Path], digests: Iterable[str]) -> Iterator[Entry]:
    """The first entry of each of these images that the parts have."""
    unseen = set(digests)
    for part in _open_parts(parts):
        for name, digest in zip(part.names, part.digests, strict=True):
            if digest in unseen:
                unseen.remove(digest)
                yield Entry(digest, part, name)
