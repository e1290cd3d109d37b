"""Reading any caption file, recognised by its content."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from showtell.datasets import parquet
from showtell.datasets.archives import is_archive
from showtell.datasets.columns import Request, choose
from showtell.datasets.delimited import read_delimited
from showtell.datasets.items import item_name, photos_of
from showtell.datasets.json_table import read_json_table
from showtell.datasets.names import clean_name, walk
from showtell.datasets.records import Records
from showtell.datasets.sidecars import files_beside, read_sidecars
from showtell.datasets.table import Table
from showtell.datasets.workbook import read_workbook
from showtell.errors import ShowtellError
from showtell.hardware.machine import collector_paused
from showtell.io.files import check_size
from showtell.io.text import read_text

METADATA = ("metadata.jsonl", "metadata.csv", "metadata.parquet")  # Hugging Face's
_STARTS_LIKE_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]"])')


@collector_paused()
def read_captions(paths: Iterable[str | Path], request: Request = Request()) -> Records:  # noqa: B008
    """Everything in these files. What is wrong with any of them is in `problems`."""
    records = Records()
    files = caption_files(paths)
    # Hugging Face's metadata files each name the photos beside them.
    homes = {file: os.path.abspath(file.parent) for file in files if file.name in METADATA}
    top = os.path.commonpath([*homes.values()]) if homes else ""
    for path in files:
        file = (str(path),)
        home = homes.get(path)
        folder = clean_name(f"{os.path.relpath(home, top)}/") if home else ""
        for name in _add_file(records, path, folder, request):
            entry = records.images[name]
            entry.files += file
            if home and not entry.photo:
                beside = (f"{home}/{photo.removeprefix(folder)}" for photo in photos_of(name))
                entry.photo = item_name(map(clean_name, beside))
    return records


def _add_file(records: Records, path: Path, folder: str, request: Request) -> list[str]:
    """Returns the names of the file's images, with `folder` in front."""
    table = Table(str(path), "")
    names = []
    try:
        table = read_sidecars(path, request) if path.is_dir() else _read_file(path, request)
        if table.rows:
            names = records.add(table, choose(table, request), folder)
        elif not table.problems:
            table.problems.append(f"{path}: it holds no captions.")
    except ShowtellError as error:
        table.problems.append(str(error))
    records.problems += table.problems
    records.warnings += table.warnings
    return names


def caption_files(paths: Iterable[str | Path]) -> list[Path]:
    """Replaces a folder by its metadata or Parquet files, unless it has a text for each photo."""
    files = []
    for path in (Path(path).expanduser() for path in paths):
        inside = {name: Path(file) for name, file in walk(str(path))} if path.is_dir() else {}
        found = [inside[name] for name in METADATA if name in inside][:1]
        if not (found or any(files_beside(name, inside) for name in inside)):
            found = [f for f in inside.values() if f.name in METADATA or f.suffix == ".parquet"]
        files += found or [path]
    return list(dict.fromkeys(files))


def unpack_photos(paths: Iterable[str | Path], folder: Path) -> None:
    for path in caption_files(paths):
        if path.is_file() and _magic(path) == parquet.MAGIC:
            for name, content in parquet.packed_photos(path):
                (folder / name).write_bytes(content)


def _magic(path: Path) -> bytes:
    check_size(path, 1 << 60)
    with path.open("rb") as file:
        return file.read(4)


def _read_file(path: Path, request: Request) -> Table:
    if (start := _magic(path)) == parquet.MAGIC:
        return parquet.read_parquet(path)
    if is_archive(path):
        raise ShowtellError(f"{path}: this is an archive. Unpack it, and name the caption file.")
    if start == b"PK\x03\x04":
        return read_workbook(path, request)
    if start == b"\xd0\xcf\x11\xe0":
        raise ShowtellError(f"{path}: an old or encrypted Excel file. Save it as xlsx or CSV.")
    warnings: list[str] = []
    text = read_text(path, request.encoding, warnings.append)
    if not text.strip():
        raise ShowtellError(f"{path}: the file is empty.")
    named_json = path.name.lower().removesuffix(".gz").endswith((".json", ".jsonl"))
    read = read_json_table if named_json or _STARTS_LIKE_JSON.match(text) else read_delimited
    table = read(text, str(path), request)
    table.warnings[:0] = warnings
    return table
