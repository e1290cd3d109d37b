"""Reading any caption file, recognised by its content."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from showtell.datasets import parquet
from showtell.datasets.columns import Request, choose
from showtell.datasets.delimited import read_delimited
from showtell.datasets.json_table import read_json_table
from showtell.datasets.names import clean_name, is_photo, walk
from showtell.datasets.records import Records
from showtell.datasets.table import Row, Table
from showtell.datasets.workbook import read_workbook
from showtell.errors import ShowtellError
from showtell.hardware.machine import collector_paused
from showtell.io.files import check_size
from showtell.io.text import read_text

METADATA = ("metadata.jsonl", "metadata.csv", "metadata.parquet")  # Hugging Face's
BESIDE = (".txt", ".caption")
_STARTS_LIKE_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]"])')


@collector_paused()
def read_captions(paths: Iterable[str | Path], request: Request = Request()) -> Records:  # noqa: B008
    """Everything in these files. What is wrong with any of them is in `problems`."""
    records, files = Records(), caption_files(paths)
    # Hugging Face's metadata files each name the photos beside them.
    homes = {file: os.path.abspath(file.parent) for file in files if file.name in METADATA}
    for path in files:
        table = Table(str(path), "")
        try:
            table = _read_folder(path, request) if path.is_dir() else _read_file(path, request)
            if not (table.rows or table.problems):
                raise ShowtellError(f"{path}: it holds no captions.")
            home = homes.get(path)
            below = os.path.relpath(home, os.path.commonpath([*homes.values()])) if home else "."
            folder = clean_name(f"{below}/")
            names = records.add(table, choose(table, request), folder) if table.rows else []
        except ShowtellError as error:
            table.problems.append(str(error))
        else:
            table_file = str(path)
            for name in names:
                entry = records.images[name]
                entry.files += (table_file,)
                if home and not entry.photo:
                    entry.photo = clean_name(f"{home}/{name.removeprefix(folder)}")
        records.problems += table.problems
        records.warnings += table.warnings
    return records


def caption_files(paths: Iterable[str | Path]) -> list[Path]:
    """A folder stands for its metadata or Parquet files, unless its captions lie one by one."""
    files = []
    for path in (Path(path).expanduser() for path in paths):
        inside = {name: Path(file) for name, file in walk(str(path))} if path.is_dir() else {}
        found = [inside[name] for name in METADATA if name in inside][:1]
        if not (found or any(_beside(name, inside) for name in inside)):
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


def _beside(photo: str, files: dict[str, Path]) -> list[str]:
    """The text files of a photo, as x.txt or x.jpg.txt."""
    stems = (photo.rpartition(".")[0], photo) if is_photo(photo) else ()
    names = (stem + end for ends in BESIDE for end in (ends, ends.upper()) for stem in stems)
    return [name for name in names if name in files]


def _read_folder(folder: Path, request: Request) -> Table:
    """`x.txt` beside each `x.jpg`, with a caption a line."""
    table = Table(str(folder), "a text file beside each photo")
    files = {name: Path(path) for name, path in walk(str(folder), table.problems.append)}
    unused = {name: path for name, path in files.items() if name.lower().endswith(BESIDE)}
    for photo in filter(is_photo, files):
        if texts := _beside(photo, files):
            text = read_text(files[texts[0]], request.encoding, table.warnings.append)
            cells = {"image": photo, "caption": text.splitlines()}
            table.rows.append(Row(str(files[texts[0]]), cells))
            table.warnings += [f"{files[t]}: not read, as {texts[0]} is" for t in texts[1:]]
            for name in texts:
                unused.pop(name, None)
        else:
            table.rows.append(Row(str(files[photo]), {"image": photo}, listed=True))
    if all(row.listed for row in table.rows):
        raise ShowtellError(f"{folder}: no photo in it has a .txt beside it. Name a caption file.")
    table.warnings += [f"{path}: no photo beside it" for path in unused.values()]
    return table
