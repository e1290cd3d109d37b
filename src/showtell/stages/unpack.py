"""Take the photos out of Parquet files."""

from pathlib import Path

from showtell.datasets.captions import unpack_photos
from showtell.io.download import contents
from showtell.io.files import atomic, write_json


def run(files: list[str], out: Path) -> None:
    with atomic(Path(*contents([out]))) as draft:
        draft.mkdir()
        unpack_photos(files, draft)
    write_json(out, {})
