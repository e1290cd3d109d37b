"""Digests of what each stage reads of a data set, so that an edit reruns only whom it concerns."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from showtell.datasets.manifest import Manifest
from showtell.files import digest, read_json, stamp, write_json

Part = Literal["photos", "captions", "names"]


def photo_stamp(path: str) -> list[int] | None:
    with suppress(OSError):  # missing, or a dangling link, which the photos stage will name
        return stamp(path)
    return None


def reading(manifest: Manifest, part: Part) -> str:
    items = manifest.items
    if part == "photos":
        paths = ((item.name, manifest.paths.get(item.name, "")) for item in items)
        return digest([[name, path, photo_stamp(path)] for name, path in paths])
    if part == "names":
        return digest([[item.name, item.id] for item in items])
    captions = [[i.name, i.id, i.split, i.domain, i.captions] for i in items]
    return digest([captions, manifest.left_out])


def _note(dataset: str, part: Part) -> Path:
    return Path("work", dataset, "read", f"{part}.json")


def note_reading(dataset: str, part: Part, manifest: Manifest) -> None:
    write_json(_note(dataset, part), reading(manifest, part))


def last_reading(dataset: str, part: Part) -> str | None:
    note = _note(dataset, part)
    return read_json(note) if note.exists() else None
