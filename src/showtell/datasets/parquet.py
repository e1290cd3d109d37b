"""Parquet files, also with the photos inside them, as Hugging Face stores them."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from showtell.datasets.json_table import flatten
from showtell.datasets.names import is_photo
from showtell.datasets.table import PackedPhoto, Row, Table
from showtell.errors import ShowtellError

MAGIC = b"PAR1"
MAX_ROWS = 20_000_000


def read_parquet(path: Path) -> Table:
    rows = (
        Row(f"{path}, row {number}", flatten({key: _named(v) for key, v in item.items()}))
        for number, item in enumerate(_items(path), 1)
    )
    return Table(str(path), "Parquet", list(rows))


def packed_photos(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each photo's file name once it is unpacked, and its content."""
    for item in _items(path):
        values = (v for cell in item.values() for v in (cell if isinstance(cell, list) else [cell]))
        yield from ((_named(v).unpacked, data) for v in values if (data := _content(v)))


def _items(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            if file.metadata.num_rows > MAX_ROWS:
                raise ShowtellError(f"{path}: past the limit of {MAX_ROWS:,} rows.")
            for batch in file.iter_batches(batch_size=64):  # few, since each may hold a photo
                yield from batch.to_pylist()
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise ShowtellError(
            f"{path}: not a whole Parquet file ({error}). Export or download it again."
        ) from None


def _content(value: Any) -> bytes | None:
    data = value.get("bytes") if isinstance(value, dict) else value
    # Some writers store text as bytes. Every kind of photo has a zero byte early on.
    return data if isinstance(data, bytes) and (data is not value or 0 in data[:64]) else None


def _named(value: Any) -> Any:
    """Replaces a photo's bytes by its name. A photo without one is named after its digest."""
    if isinstance(value, list):
        return [*map(_named, value)]
    path = value.get("path") if isinstance(value, dict) and "bytes" in value else None
    if not (data := _content(value)):
        return path or (
            value.decode(errors="surrogateescape") if isinstance(value, bytes) else value
        )
    unpacked = f"{hashlib.sha256(data).hexdigest()[:32]}.jpg"  # photos are read by their content
    name = PackedPhoto(path if path and is_photo(path) else unpacked)
    name.unpacked = unpacked
    return name
