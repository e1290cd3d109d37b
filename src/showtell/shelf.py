"""Where extracted rows wait, safe from Snakemake and from kills, to be gathered into a store."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from showtell.errors import refuse
from showtell.files import digest as digest_of
from showtell.files import publish
from showtell.progress import Progress
from showtell.store import Rows, Store, write_store

WHOLE = "whole.h5"  # the part of a shelf that is also its published store
PART_BYTES = 64 << 20
PART_IMAGES = 256  # the most that a kill can cost


class Shelf:
    """Rows by the digest of their photo, in a folder that outlives the jobs that fill it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def parts(self) -> Iterator[Store]:
        for path in sorted(self.folder.glob("*.h5")):
            with Store(path) as part:
                yield part

    def digests(self) -> set[str]:
        return {digest for part in self.parts() for digest in part.digests}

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

    def _write_part(self, images: dict[str, Rows]) -> None:
        counts = [len(rows["boxes"]) for rows in images.values()]
        # Named by content, so that a resumed job reads them in the same order as an unbroken one.
        path = self.folder / f"{digest_of([*images])}.h5"
        write_store(path, {digest: digest for digest in images}, counts, images.items(), {})

    def _find(self, digests: Iterable[str]) -> Iterator[tuple[str, Store, str]]:
        wanted = set(digests)
        for part in self.parts():
            for name, digest in zip(part.names, part.digests, strict=True):
                if digest in wanted:
                    wanted.remove(digest)
                    yield digest, part, name
        if wanted:
            remedy = "Make them again with `--forcerun crop extract_grid extract_regions`."
            refuse("saved work was deleted", [f"{self.folder} lacks {len(wanted)} images"], remedy)

    def take(self, digests: Iterable[str]) -> Iterator[tuple[str, Rows]]:
        """These images' rows, in the order that reads fastest."""
        return ((digest, part.rows(name)) for digest, part, name in self._find(digests))

    def gather(self, digests: Mapping[str, str], extractor: Mapping[str, Any], out: Path) -> None:
        """Publish a store of the named images. It then replaces the parts, so rows lie once."""
        names: dict[str, list[str]] = {}
        for name, digest in digests.items():
            names.setdefault(digest, []).append(name)
        counts = {digest: part.count(name) for digest, part, name in self._find(names)}
        progress = Progress(f"writing {out}", len(names), "images")

        def images() -> Iterator[tuple[str, Rows]]:
            for digest, rows in self.take(names):
                yield from ((name, rows) for name in names[digest])
                progress.advance()

        whole = self.folder / WHOLE
        write_store(whole, digests, [counts[d] for d in digests.values()], images(), extractor)
        publish(whole, out)
        for path in self.folder.iterdir():
            if path != whole and path.suffix in (".h5", ".draft"):
                path.unlink()
