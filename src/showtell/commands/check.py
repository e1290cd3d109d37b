"""`showtell check`: what the pipeline would read, and everything that is wrong with it."""

import json
import logging
import sys
import tempfile
from collections import Counter
from pathlib import Path

from showtell.config.catalog import Catalog
from showtell.config.data import Columns, Dataset
from showtell.datasets.captions import unpack_photos
from showtell.datasets.languages import language_of
from showtell.datasets.manifest import Manifest, build_manifest, locate_photos
from showtell.datasets.words import fit, tokenize
from showtell.errors import MOST_SHOWN, counted, listing, refuse
from showtell.hardware.machine import usable_cpus
from showtell.io.files import file_digest
from showtell.vision.inspection import bad_photos

log = logging.getLogger(__name__)


def check(
    captions: list[str],
    images: list[str],
    image_column: str | None,
    caption_column: list[str],
    encoding: str | None,
    model: str,
    language: str,
    dump: bool,
) -> None:
    columns = Columns(image=image_column, caption=caption_column)
    settings = Dataset(captions=captions, images=images, columns=columns, encoding=encoding)
    manifest = build_manifest("", settings)
    records = manifest.records
    for reading in records.readings[:MOST_SHOWN]:
        print(f"file:    {reading}", file=sys.stderr if dump else sys.stdout)
    with tempfile.TemporaryDirectory() as folder:
        if images and not settings.images:
            unpack_photos(captions, Path(folder))
            locate_photos(manifest, settings, [folder])
        names = [item.name for item in manifest.items] if images else []
        bad = bad_photos(names, manifest.paths, images, usable_cpus())
        paths = {name: Path(path) for name, path in manifest.paths.items() if name not in bad}
        manifest.separate(settings, {name: file_digest(path) for name, path in paths.items()})
    problems = records.problems + manifest.with_own_names(bad)
    if dump:
        for image, caption, _ in records.captions:
            if caption:
                print(json.dumps({"image": image, "caption": caption}, ensure_ascii=False))
    elif manifest.items:
        _summarise(manifest, model, language)
    # Only a warning here: the settings may give the splits, or another file more images.
    if not (dump or problems):
        records.warnings += manifest.empty_splits()
    if records.warnings:
        log.warning(listing("warning", records.warnings))
    refuse(counted(len(problems), "problem"), problems)


def _summarise(manifest: Manifest, model: str, language: str) -> None:
    counts = Counter(len(item.captions) for item in manifest.items)
    total = sum(count * images for count, images in counts.items())
    fewest, most = min(counts), max(counts)
    each = f"{fewest} to {most}" if fewest < most else str(most)
    print(f"read:    {total} captions of {len(manifest.items)} images, {each} an image")
    for image, caption, _ in manifest.records.captions[:3]:
        print(f"         {image}: {caption}")
    sizes = ", ".join(f"{split} {size}" for split, size in manifest.sizes().items())
    print(f"splits:  {sizes}; {manifest.left_out + manifest.unnamed} left out")

    settings = Catalog.here({}).model(model).text
    training = [item for item in manifest.usable() if item.split == "train"]
    raw = [c for item in training for c in item.captions[: settings.captions_per_image]]
    if tokens := [*filter(None, tokenize(raw, language_of(raw, language)))]:
        vocabulary, longest = fit(tokens, settings)
        words = [word for caption in tokens for word in caption]
        unknown = sum(word not in vocabulary.ids for word in words) / len(words)
        cut = sum(len(caption[longest:]) for caption in tokens) / len(words)
        print(f"words:   {model} keeps {len(vocabulary)}; of the training words {unknown:.1%} are")
        print(f"         unknown and {cut:.1%} are cut off, past a length of {longest}")
