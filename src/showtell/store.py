"""The HDF5 feature store."""

import io
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from showtell.errors import ShowtellError
from showtell.files import FORMAT, atomic, check_format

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


def as_stored(features: np.ndarray, source: object) -> np.ndarray:
    with np.errstate(over="ignore"):
        stored = features.astype(np.float16)
    if not np.isfinite(stored).all():
        raise ShowtellError(
            f"{source} gives values that float16 cannot hold. Check that its weights are trained."
        )
    return stored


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
