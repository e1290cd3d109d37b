"""The HDF5 feature store."""

import hashlib
import io
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from pydantic import ValidationError

from showtell.datasets.items import has_photos, photos_of
from showtell.errors import ShowtellError
from showtell.io.files import atomic, digest
from showtell.io.formats import STORE
from showtell.vision.identity import ExtractorId
from showtell.vision.item_rows import ItemRows
from showtell.vision.picture_keys import digest_in

# One image's columns, all with the same number of rows: features[L, D], boxes[L, 4], and from
# detectors classes[L] and scores[L].
Rows = dict[str, np.ndarray]


class Store:
    """Reads images' rows from disk as they are asked for. Threads may share it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # Stores are replaced, never changed, so locks would only trouble shared file systems.
            self.file = h5py.File(path, "r", locking=False)
            stored = STORE.upgrade({**self.file.attrs, **self.file}, path)
            self.extractor = ExtractorId.model_validate_json(stored["extractor"])
            self.names: list[str] = stored["images"].asstr()[:].tolist()
            # Of a photo, that is its picture's key.
            self.digests: list[str] = stored.get("digests", stored["images"]).asstr()[:].tolist()
            self.offsets: list[int] = stored["offsets"][:].tolist()
        except (OSError, KeyError, ValidationError) as error:
            raise ShowtellError(
                f"{path}: not a whole feature store ({error}). Copy or build it again."
            ) from None
        self.rows_key: str | None = stored.get("rows")
        # Of each image's rows. Empty for rows that were extracted before there were any.
        checksums = stored.get("checksums")
        self.checksums = checksums.asstr()[:].tolist() if checksums else [""] * len(self.names)
        self.index = {name: i for i, name in enumerate(self.names)}
        per_image = ("images", "digests", "checksums", "offsets")
        self.columns = {key: stored[key] for key in self.file if key not in per_image}

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    def __contains__(self, item: object) -> bool:
        """Whether it has all of an item's photos."""
        return has_photos(self.index, str(item))

    @property
    def width(self) -> int:
        return self.columns["features"].shape[1]

    def digests_by_name(self) -> dict[str, str]:
        """Of each image's photo; or of its rows, if they were imported."""
        return dict(zip(self.names, map(digest_in, self.digests), strict=True))

    def read(self, name: str, column: str = "features") -> np.ndarray:
        i = self.index[name]
        return self.columns[column][self.offsets[i] : self.offsets[i + 1]]

    def read_item(self, item: str, column: str = "features") -> list[np.ndarray]:
        """An array for each of its photos."""
        return [self.read(photo, column) for photo in photos_of(item)]

    def read_items(self, items: Sequence[str], rows: int | None) -> list[ItemRows]:
        """For each of these items, the first `rows` features of each of its photos."""
        return [self.read_batch(photos_of(item), rows) for item in items]

    def read_batch(self, names: Sequence[str], rows: int | None) -> list[np.ndarray]:
        """Each image's first `rows` features. Unlike h5py's, these reads can run side by side."""
        handle, start, dtype, width = self._features
        if start is None:  # someone has compressed the store
            return [self.read(name)[:rows] for name in names]
        arrays = []
        size = dtype.itemsize * width
        for name in names:
            count = min(self.count(name), rows or sys.maxsize)
            data = os.pread(handle, count * size, start + self.offsets[self.index[name]] * size)
            arrays.append(np.frombuffer(data, dtype).reshape(count, width))
        return arrays

    @cached_property
    def _features(self) -> tuple[int, int | None, np.dtype, int]:
        column = self.columns["features"]
        return self.file.id.get_vfd_handle(), column.id.get_offset(), column.dtype, self.width

    def rows(self, name: str) -> Rows:
        return {column: self.read(name, column) for column in self.columns}

    def count(self, name: str) -> int:
        return self.offsets[self.index[name] + 1] - self.offsets[self.index[name]]

    def row_counts(self, item: str, limit: int | None) -> list[int]:
        """Of each of an item's photos, if only the first `limit` are read."""
        return [min(self.count(photo), limit or sys.maxsize) for photo in photos_of(item)]

    def most_rows(self, items: Iterable[str], limit: int | None) -> int:
        return max((sum(self.row_counts(item, limit)) for item in items), default=1)


def as_stored(features: np.ndarray, source: object) -> np.ndarray:
    with np.errstate(over="ignore"):
        stored = features.astype(np.float16)
    if not np.isfinite(stored).all():
        raise ShowtellError(
            f"{source} gives values that float16 cannot hold. Check that its weights are trained."
        )
    return stored


def checksum(rows: Rows) -> str:
    columns = sorted(rows, key=lambda key: (key != "features", key))
    content = [f"{rows['features'].shape[1]}".encode(), *(rows[key].tobytes() for key in columns)]
    return hashlib.sha256(b"".join(content)).hexdigest()[:32]


def write_store(
    path: Path,
    digests: Mapping[str, str],
    counts: Sequence[int],
    images: Iterable[tuple[str, Rows]],
    extractor: ExtractorId,
    checksums: Sequence[str] = (),
    rows_key: str = "",
) -> None:
    """Write the images in the order of `digests`, in whichever order they arrive."""
    offsets = np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
    starts = dict(zip(digests, offsets.tolist(), strict=False))
    with atomic(path) as draft, _DeferredErrorFile(draft, "w+") as raw, h5py.File(raw, "w") as file:
        texts = {"images": [*digests], "digests": [*digests.values()], "checksums": [*checksums]}
        about = {"extractor": extractor.model_dump_json(), "rows": rows_key}
        file.attrs.update(about, format=STORE.number, content=digest([texts, about]))
        for key in filter(texts.get, texts):
            file.create_dataset(key, data=texts[key], dtype=h5py.string_dtype())
        file["offsets"] = offsets
        columns: dict[str, h5py.Dataset] = {}
        for name, rows in images:
            raw.check()
            for key, values in rows.items():
                if key not in columns:
                    shape = (offsets[-1], *values.shape[1:])
                    columns[key] = file.create_dataset(key, shape, values.dtype)
                columns[key][starts[name] : starts[name] + len(values)] = values


class _DeferredErrorFile(io.FileIO):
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
