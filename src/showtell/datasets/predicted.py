"""Captions that one of our models wrote, whose details lie beside its predictions."""

import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from showtell.cache.paths import labeller
from showtell.datasets.records import Record, Records
from showtell.io.files import read_json


def _predicted_rows(files: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Where caption files are our models' predictions, the details of each caption."""
    for file in filter(labeller, files):
        if (details := Path(file).expanduser().with_name("details") / "test.json").exists():
            yield from read_json(details)["captions"]


def cut_off_captions_of(records: Records, files: Sequence[str]) -> set[str]:
    """Compared by their letters, since reading a caption may change its spaces and marks."""

    def letters(text: str) -> str:
        return "".join(filter(str.isalnum, unicodedata.normalize("NFC", text)))

    unfinished = {letters(row["caption"]) for row in _predicted_rows(files) if not row["ended"]}
    if not unfinished:
        return set()
    return {text for _, text, _ in records.captions if text and letters(text) in unfinished}


def cut_off_warning(count: int) -> str:
    return (
        f"The model that wrote the data set's captions was cut off in {count} of them. Training "
        "takes their words, but no ending from them. Give that model more `decode.steps`."
    )


def name_predicted_images(records: Records, files: Sequence[str]) -> None:
    """Where the captions are one of our models' predictions, call the images by their names.

    Predictions hold ids, which may look like other photos' names. Their details hold both.
    """
    names = {str(row["id"]): row["name"] for row in _predicted_rows(files)}
    if names:
        records.images = {names.get(image, image): e for image, e in records.images.items()}
        records.captions = [
            Record(names.get(image, image), *rest) for image, *rest in records.captions
        ]
