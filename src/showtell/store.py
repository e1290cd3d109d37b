"""The HDF5 feature store, and the shelf on which extracted rows wait to be gathered into one."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from showtell.errors import ShowtellError, refuse
from showtell.files import FORMAT, atomic, check_format, publish
from showtell.files import digest as digest_of
from showtell.progress import Progress

# One image's columns, all with the same number of rows: features[L, D], boxes[L, 4], and from
# detectors classes[L] and scores[L].
Rows = dict[str, np.ndarray]

WHOLE = "whole.h5"  # the part of a shelf that is also its published store
PART_BYTES = 64 << 20
PART_IMAGES = 256  # the most that a kill can cost


class Store:
    """Reads images' rows from disk as they are asked for. Threads may share it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # Stores are replaced, never changed, so locks would only trouble shared file systems.
            self.file = h5py.File(path, "r", locking=False)
            check_format(self.file.attrs["format"], path)
            self.extractor: dict[str, Any] = json.loads(self.file.attrs["extractor"])
            self.names: list[str] = self.file["images"].asstr()[:].tolist()
            self.digests: list[str] = (
                self.file.get("digests", self.file["images"]).asstr()[:].tolist()
            )
            self.offsets: list[int] = self.file["offsets"][:].tolist()
        except (OSError, KeyError) as error:
            raise ShowtellError(
                f"{path}: not a whole feature store ({error}). Delete it and build it again."
            ) from None
        self.index = {name: i for i, name in enumerate(self.names)}
        per_image = ("images", "digests", "offsets")
        self.columns = {key: data for key, data in self.file.items() if key not in per_image}

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    @property
    def width(self) -> int:
        return self.columns["features"].shape[1]

    def read(self, name: str, column: str = "features") -> np.ndarray:
        i = self.index[name]
        return self.columns[column][self.offsets[i] : self.offsets[i + 1]]

    def rows(self, name: str) -> Rows:
        return {column: self.read(name, column) for column in self.columns}

    def count(self, name: str) -> int:
        return self.offsets[self.index[name] + 1] - self.offsets[self.index[name]]


def write_store(
    path: Path,
    digests: Mapping[str, str],
    counts: Sequence[int],
    images: Iterable[tuple[str, Rows]],
    extractor: Mapping[str, Any],
) -> None:
    """Write the images in the order of `digests`, in whichever order they arrive."""
    offsets = np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
    starts = dict(zip(digests, offsets.tolist(), strict=False))
    with atomic(path) as draft, _Shield(draft, "w+") as raw, h5py.File(raw, "w") as file:
        file.attrs.update(format=FORMAT, extractor=json.dumps(extractor, sort_keys=True))
        file.create_dataset("images", data=list(digests), dtype=h5py.string_dtype())
        file.create_dataset("digests", data=list(digests.values()), dtype=h5py.string_dtype())
        file["offsets"] = offsets
        columns: dict[str, h5py.Dataset] = {}
        for name, rows in images:
            raw.check()
            for key, values in rows.items():
                if key not in columns:
                    shape = (offsets[-1], *values.shape[1:])
                    columns[key] = file.create_dataset(key, shape, values.dtype)
                columns[key][starts[name] : starts[name] + len(values)] = values


class _Shield(io.FileIO):
    """Keeps a failed write from HDF5, which crashes on a full disk, until `check` raises it."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(whole)

    def check(self) -> None:
        if self.failure:
            raise self.failure

    def __exit__(self, *_: object) -> None:
        self.close()
        self.check()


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
