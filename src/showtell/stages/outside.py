"""Another system's captions, in the file that every model leaves its own in."""

import logging
from pathlib import Path

from showtell.datasets.columns import Request
from showtell.datasets.pairing import of_items, read_predictions
from showtell.decoding.results import Split
from showtell.errors import ShowtellError, listing, some
from showtell.io.files import file_digest, read_json, write_json

log = logging.getLogger(__name__)


def read(
    dataset: str, split: str, file: str, captions: Path, out: Path, photos: Path | None = None
) -> None:
    """Check the file before any training. It may hold other splits' images too.

    `photos` lists the good photos, where bad ones are skipped. Those need no caption.
    """
    manifest = read_json(captions)
    path = Path(file).expanduser()
    request = Request(predictions=True, caption_option="the headings `image_id` and `caption`")
    part = "limited_from" in manifest or "training_copies" in manifest
    found, records = read_predictions(path, of_items(manifest["images"]), request, of_more=part)
    names = _usable(captions, split, photos).names
    if lacking := [name for name in names if name not in found]:
        raise ShowtellError(
            f"{file}: it has no caption for {len(lacking)} of the {len(names)} images in "
            f"{dataset}'s {split} split: {some(lacking, 4)}. Give it one for each."
        )
    if records.warnings:
        log.warning(listing("warning", records.warnings))
    about = {"file": file, "sha256": file_digest(path)}
    write_json(out, {"captions": {name: found[name] for name in names}, "about": about})


def run(
    split: str, read: Path, captions: Path, out: Path, attention: Path, photos: Path | None = None
) -> None:
    given = read_json(read)
    images = _usable(captions, split, photos)
    written = [{"caption": given["captions"][name]} for name in images.names]
    images.write(written, out, attention, facts={"predictions": given["about"]})


def _usable(captions: Path, split: str, photos: Path | None) -> Split:
    return Split(captions, split, [read_json(photos)] if photos else [])
