"""Features that users already have, read one image at a time."""

import base64
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from showtell.datasets.names import walk
from showtell.errors import ShowtellError
from showtell.vision.identity import ExtractorId
from showtell.vision.store import Rows, Store


class FeatureEntry(NamedTuple):
    """One image in a source. Its rows are only parsed if the data set wants it."""

    key: str
    place: str
    read: Callable[[], Rows]


def feature_files(sources: list[str]) -> list[tuple[str, Path]]:
    """(name, path) of each file, with folders searched at any depth."""
    files = []
    for source in sources:
        if (path := Path(source).expanduser()).is_file():
            files.append((path.name, path))
        elif not path.exists():
            raise ShowtellError(f"{source}: no such file or folder of features.")
        else:
            files += [(name, Path(file)) for name, file in walk(source) if _is_feature_file(name)]
    return files


def _is_feature_file(name: str) -> bool:
    return name.endswith((".npy", ".npz", ".h5", ".hdf5")) or ".tsv" in Path(name).suffixes


def entries(files: Iterable[tuple[str, Path]]) -> Iterator[FeatureEntry]:
    """From (name, path) pairs. A NumPy file's name is its image's."""
    for name, path in files:
        if path.suffix in (".npy", ".npz"):
            yield FeatureEntry(name[:-4], str(path), partial(_read_numpy, path))
        elif h5py.is_hdf5(path):
            yield from _hdf5_entries(path)
        else:
            yield from _tsv_entries(path)


def own_identity(paths: list[Path]) -> ExtractorId | None:
    """If the one file is a store of ours, the extractor that made it. Models then read photos."""
    if len(paths) == 1 and h5py.is_hdf5(paths[0]):
        with h5py.File(paths[0], "r", locking=False) as file:
            if "offsets" in file:
                return ExtractorId.model_validate_json(file.attrs["extractor"])
    return None


def checked_rows(entry: FeatureEntry) -> Rows:
    """The entry's rows in the store's types, or a ValueError that says what is wrong."""
    try:
        rows = entry.read()
    except (OSError, EOFError, KeyError, zipfile.BadZipFile) as error:
        raise ValueError(f"cannot be read ({error})") from None
    features = rows["features"]
    if features.ndim not in (1, 2) or not features.size or features.dtype.kind not in "fiu":
        raise ValueError(f"expected numbers of shape [rows, width], not {list(features.shape)}")
    features = np.atleast_2d(features)
    boxes = rows.get("boxes", np.tile([0, 0, 1, 1], (len(features), 1)))
    if boxes.shape != (len(features), 4):
        raise ValueError(f"{len(features)} rows, but boxes of shape {list(boxes.shape)}")
    if not (np.isfinite(features).all() and np.isfinite(boxes).all()):
        raise ValueError("holds NaN or infinity")
    if np.abs(features).max() > np.finfo(np.float16).max:
        raise ValueError("holds values past float16's 65504; scale the features down")
    return {"features": features.astype(np.float16), "boxes": boxes.clip(0, 1).astype(np.float32)}


def _with_boxes(features: np.ndarray, boxes: np.ndarray | None, size: object = None) -> Rows:
    """Boxes in pixels say nothing without the photo's size; such rows get the whole photo."""
    if boxes is not None and size is not None:
        return {"features": features, "boxes": boxes / np.tile(np.asarray(size, float), 2)}
    if boxes is not None and boxes.max(initial=0) <= 1.01:
        return {"features": features, "boxes": boxes}
    return {"features": features}


def _read_numpy(path: Path) -> Rows:
    loaded = np.load(path, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return {"features": loaded}
    with loaded:
        keys = [key for key in ("features", "feat", "x") if key in loaded] or loaded.files
        if not keys or (keys is loaded.files and len(keys) > 1):
            raise ValueError(f"holds {loaded.files}; call the features `features`")
        size = [loaded["image_w"], loaded["image_h"]] if "image_w" in loaded else None
        return _with_boxes(loaded[keys[0]], loaded.get("boxes", loaded.get("bbox")), size)


def _hdf5_entries(path: Path) -> Iterator[FeatureEntry]:
    with h5py.File(path, "r", locking=False) as file:
        if "offsets" in file:
            with Store(path) as store:
                for name in store.names:
                    yield FeatureEntry(name, f"{path}, image {name}", partial(store.rows, name))
            return

        def read(key: str) -> Rows:
            boxes = file.get(f"{key}_boxes")
            return _with_boxes(file[f"{key}_features"][()], None if boxes is None else boxes[()])

        keys = [name.removesuffix("_features") for name in file if name.endswith("_features")]
        if not keys:
            raise ShowtellError(f"{path}: holds no `<id>_features` arrays, and is not a store.")
        for key in keys:
            yield FeatureEntry(key, f"{path}, {key}_features", partial(read, key))


def _tsv_entries(path: Path) -> Iterator[FeatureEntry]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            key, tab, _ = line.partition("\t")
            if number == 1 and not tab and line.strip():
                raise ShowtellError(
                    f"{path}, line 1: not bottom-up TSV, HDF5 or NumPy features. A TSV has six "
                    "tab-separated fields: id, width, height, count, boxes and features."
                )
            if tab:
                yield FeatureEntry(
                    key.strip('" '), f"{path}, line {number}", partial(_read_tsv, line)
                )


def _read_tsv(line: str) -> Rows:
    try:
        _, width, height, count, *encoded = line.replace('"', "").split()
        boxes, features = (
            np.frombuffer(base64.b64decode(field, validate=True), np.float32).reshape(
                int(count), -1
            )
            for field in encoded
        )
        return _with_boxes(features, boxes, (width, height))
    except ValueError:
        raise ValueError("the row is cut off or damaged") from None
