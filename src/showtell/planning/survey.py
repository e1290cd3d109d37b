"""What planning knows of a data set's content. It reads the captions only when it must."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_args

from showtell.config.data import Dataset
from showtell.datasets.manifest import build_manifest, find_sources, locate_photos
from showtell.datasets.names import list_photos
from showtell.datasets.readings import Part, last_reading, photo_stamp, reading
from showtell.files import digest, read_json, write_json
from showtell.planning.jobs import fingerprint

MEMORY = Path(".snakemake/showtell")
QUICK_BYTES = 2 << 20  # of captions that are read in about a second
UNREAD = "unread-"  # such a mark holds for as long as its rule would read what it last read
IMAGE_BYTES = 300  # the least that five captions take


class Survey(NamedTuple):
    """Its first three are marks, each of which changes when what one rule reads does."""

    photos: str
    captions: str | None = None
    names: str | None = None
    size: int | None = None
    captioned: bool = True
    key: str | None = None  # of the settings and files that it is true for


def survey(name: str, dataset: Dataset, source: Mapping[str, Any], local: bool) -> Survey:
    """`local` is false for captions that are still to be downloaded."""
    photos = list_photos(dataset.images or [*filter(None, [dataset.root])]).values()
    stamps = digest({path: photo_stamp(path) for path in photos})
    if not local:
        if own_lists := dataset.splits.model_dump(exclude_none=True):
            mark = fingerprint(*own_lists.values())
            return Survey(digest([stamps, mark]), mark, mark)
        return Survey(stamps)
    captions, lists = find_sources(name, dataset)
    key = digest([source, stamps, fingerprint(*captions, *lists.values())])
    memory = MEMORY / f"{name}.json"
    before = Survey(**read_json(memory)) if memory.exists() else None
    if before and before.key == key:
        return before
    size = sum(path.stat().st_size for path in map(Path, captions) if path.is_file())
    if before or size < QUICK_BYTES or dataset.train_on:  # a test-only set may have no captions
        found = _read(name, dataset, before)._replace(key=key)
    else:
        # At a first look there is nothing to compare with, so any marks will do.
        mark, images = UNREAD + key, len(photos) or dataset.size or size // IMAGE_BYTES
        found = Survey(mark, mark, mark, images, key=key)
    write_json(memory, found._asdict())
    return found


def _read(name: str, dataset: Dataset, before: Survey | None) -> Survey:
    manifest = build_manifest(name, dataset)
    if dataset.root and not dataset.images:
        locate_photos(manifest, [dataset.root])
    manifest.check()
    marks: dict[str, Any] = {}
    for part in get_args(Part):
        old, now = getattr(before, part, ""), reading(manifest, part)
        marks[part] = old if old.startswith(UNREAD) and now == last_reading(name, part) else now
    captioned = any(item.captions for item in manifest.items)
    return Survey(**marks, size=len(manifest.items), captioned=captioned)
