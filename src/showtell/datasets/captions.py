"""Reading any caption file, recognised by its content."""

import gc
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from showtell.datasets.names import is_photo, walk
from showtell.datasets.objects import read_json_text
from showtell.datasets.records import Records
from showtell.datasets.rows import text_rows, workbook_rows
from showtell.datasets.tables import layout, read_table
from showtell.errors import ShowtellError
from showtell.io.files import check_size, read_text

_STARTS_LIKE_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]"])')


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Python's collector would take half the time, walking rows that are all still needed."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_collector_paused()
def read_captions(paths: Iterable[str | Path]) -> Records:
    """Everything in these files. What is wrong with any of them is in `problems`."""
    records = Records()
    for path in dict.fromkeys(Path(path).expanduser() for path in paths):
        try:
            (_read_folder if path.is_dir() else _read_file)(path, records)
        except ShowtellError as error:
            records.problems.append(str(error))
    return records


def _read_file(path: Path, into: Records) -> None:
    check_size(path)
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PK\x03\x04":
        return _read_workbook(path, into)
    if magic == b"\xd0\xcf\x11\xe0":
        raise ShowtellError(f"{path}: an old or encrypted Excel file. Save it as xlsx or CSV.")
    text = read_text(path)
    if not text.strip():
        raise ShowtellError(f"{path}: the file is empty.")
    if path.suffix.lower() in (".json", ".jsonl") or _STARTS_LIKE_JSON.match(text):
        return read_json_text(text, str(path), into)
    rows, delimiter = text_rows(text)
    return read_table(rows, str(path), into, delimiter)


def _read_workbook(path: Path, into: Records) -> None:
    tables, causes = {}, []
    for title, rows in workbook_rows(path).items():
        try:
            layout(rows, f"{path}, sheet '{title}'")
            tables[title] = rows
        except ShowtellError as error:
            causes.append(str(error))
    if not tables:
        raise ShowtellError("\n  ".join(causes) or f"{path}: no visible sheet.")
    if len(tables) > 1:
        raise ShowtellError(
            f"{path}: the sheets {list(tables)} all look like captions. Keep one, or hide the rest."
        )
    ((title, rows),) = tables.items()
    read_table(rows, f"{path}, sheet '{title}'", into)


def _read_folder(folder: Path, into: Records) -> None:
    """Hugging Face's metadata file, or `x.txt` beside each `x.jpg` with a caption a line."""
    for name in ("metadata.jsonl", "metadata.csv"):
        if (folder / name).exists():
            return _read_file(folder / name, into)
    files = dict(walk(str(folder)))
    texts = {name[:-4]: path for name, path in files.items() if name.lower().endswith(".txt")}
    before = len(into.captions)
    for name in filter(is_photo, files):
        if path := texts.get(name.rpartition(".")[0], texts.get(name)):
            image = into.image(name, path)
            for line in [*filter(str.strip, read_text(Path(path)).splitlines())] or [""]:
                into.caption(image, line, path)
    if len(into.captions) == before:
        raise ShowtellError(f"{folder}: no photo in it has a .txt beside it. Name a caption file.")
    photos = {part for name in filter(is_photo, files) for part in (name, name.rpartition(".")[0])}
    into.warnings += [f"{path}: no photo beside it" for s, path in texts.items() if s not in photos]
    return None
