"""Cache of crops or of extracted rows, keyed by photo digest."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from showtell.cache.attempts import note_saved_work
from showtell.errors import ShowtellError, refuse
from showtell.io.files import DRAFTS, publish
from showtell.io.files import digest as digest_of
from showtell.io.locks import locked
from showtell.io.progress import Progress
from showtell.vision.identity import ExtractorId
from showtell.vision.store import Rows, Store, checksum, write_store

WHOLE = "whole.h5"  # the part that is also the published store
PART_BYTES = 64 << 20
PART_IMAGES = 256  # the most that a kill can cost


def _forced(part: Path) -> int:
    return int(part.name.split("-")[0]) if "-" in part.name else 0


def _opened(paths: Iterable[Path]) -> Iterator[Store]:
    for path in sorted(paths, key=lambda path: (-_forced(path), path)):
        try:
            part = Store(path)
        except ShowtellError:
            if path.exists():  # else another shard has just dropped it
                raise
        else:
            with part:
                yield part


class RowCache:
    """A folder of small stores. A forced job's are named by its time, and hide older ones."""

    def __init__(self, folder: Path, forced: int = 0) -> None:
        self.folder, self.forced = folder, forced

    def parts(self) -> Iterator[Store]:
        return _opened(self.folder.glob("*.h5"))

    def digests(self) -> set[str]:
        return {
            d for part in self.parts() if _forced(part.path) >= self.forced for d in part.digests
        }

    def missing(self, digests: Iterable[str]) -> list[str]:
        have = self.digests()
        return [digest for digest in dict.fromkeys(digests) if digest not in have]

    def add(self, images: Iterable[tuple[str, Rows]]) -> None:
        """Keep (digest, rows) pairs, a part at a time, so that a kill loses little."""
        waiting: dict[str, Rows] = {}
        size = 0
        for digest, rows in images:
            waiting[digest] = rows
            size += sum(values.nbytes for values in rows.values())
            if size >= PART_BYTES or len(waiting) >= PART_IMAGES:
                self._write_part(waiting)
                waiting, size = {}, 0
        if waiting:
            self._write_part(waiting)
        if self.forced:
            new = self.digests()
            for part in self.parts():
                if _forced(part.path) < self.forced and new.issuperset(part.digests):
                    part.path.unlink(missing_ok=True)

    def _write_part(self, images: dict[str, Rows]) -> None:
        counts = [len(rows["boxes"]) for rows in images.values()]
        # Imported rows are keyed by their checksum already.
        sums = {d: checksum(rows) for d, rows in images.items() if "features" in rows}
        checksums = [value * (value != digest) for digest, value in sums.items()]
        # Named by content, so that a resumed job reads them in the same order as an unbroken one.
        path = self.folder / (f"{self.forced}-" * bool(self.forced) + f"{digest_of([*images])}.h5")
        write_store(path, {d: d for d in images}, counts, images.items(), ExtractorId(), checksums)
        note_saved_work()

    def _find(self, digests: Iterable[str]) -> Iterator[tuple[str, Store, str]]:
        wanted = set(digests)
        for part in self.parts():
            for name, digest in zip(part.names, part.digests, strict=True):
                if digest in wanted:
                    wanted.remove(digest)
                    yield digest, part, name
        if wanted:
            remedy = "Delete the rest of that folder, and run again."
            refuse("saved work was deleted", [f"{self.folder} lacks {len(wanted)} images"], remedy)

    def take(self, digests: Iterable[str]) -> Iterator[tuple[str, Rows]]:
        """These images' rows, in the order that reads fastest."""
        return ((digest, part.rows(name)) for digest, part, name in self._find(digests))

    def borrow(self, digests: Iterable[str], parts: Iterable[Path]) -> int:
        """Copy those of these images that other caches' parts have. Returns how many."""
        wanted = set() if self.forced else set(digests)
        count = len(wanted)

        def found() -> Iterator[tuple[str, Rows]]:
            for part in _opened(parts if wanted else ()):
                for name, digest in zip(part.names, part.digests, strict=True):
                    if digest in wanted:
                        wanted.remove(digest)
                        yield digest, part.rows(name)

        self.add(found())
        return count - len(wanted)

    def adopt(self, store: Path, weights_key: str | None = None) -> None:
        """Take back a store that was published from here, if this folder has been deleted since.

        One from before stores said so is taken if its extractor has this `weights_key`.
        """
        if store.exists() and not (self.folder / WHOLE).exists():
            with Store(store) as found:
                key = found.rows_key or (
                    found.extractor.weights_key == weights_key and self.folder.name
                )
            if key == self.folder.name:
                publish(store, self.folder / WHOLE)

    def gather(self, digests: Mapping[str, str], extractor: ExtractorId, out: Path) -> None:
        """Publish a store of the named images. It then replaces the parts, so rows lie once."""
        names: dict[str, list[str]] = {}
        for name, digest in digests.items():
            names.setdefault(digest, []).append(name)
        progress, whole = Progress(f"writing {out}", len(names), "images"), self.folder / WHOLE

        def images() -> Iterator[tuple[str, Rows]]:
            for digest, rows in progress.over(self.take(names)):
                yield from ((name, rows) for name in names[digest])

        with locked(self.folder):
            found = {d: (p.count(n), p.checksums[p.index[n]]) for d, p, n in self._find(names)}
            counts, checksums = zip(*(found[digest] for digest in digests.values()), strict=True)
            write_store(whole, digests, counts, images(), extractor, checksums, self.folder.name)
            publish(whole, out)
            for path in {*self.folder.glob("*.h5"), *self.folder.glob(DRAFTS)} - {whole}:
                path.unlink()
