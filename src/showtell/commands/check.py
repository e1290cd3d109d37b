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
from showtell.datasets.items import as_json, photos_of
from showtell.datasets.languages import language_of
from showtell.datasets.manifest import Manifest, build_manifest, locate_photos
from showtell.datasets.separation import Digests, copies
from showtell.datasets.words import fit, split, wording_of
from showtell.errors import MOST_SHOWN, counted, listing, refuse, some
from showtell.hardware.machine import usable_cpus
from showtell.io.files import file_digest
from showtell.vision.inspection import Facts, inspect_photos
from showtell.vision.near_copies import joined_digests

log = logging.getLogger(__name__)


def check(
    captions: list[str],
    images: list[str],
    image_column: list[str],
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
        names = manifest.photos if images else []
        found = inspect_photos(names, manifest.paths, settings.images, usable_cpus())
        bad = found.bad
        paths = {name: Path(path) for name, path in manifest.paths.items() if name not in bad}
        digests: Digests = {name: file_digest(path) for name, path in paths.items()}
        if settings.images:  # as in the pipeline, where other photos come too late for the splits
            digests = joined_digests(manifest.paths, digests)
        manifest.separate(settings, digests)
    records.warnings += found.warnings()
    problems = records.problems + manifest.with_own_names(bad)
    if dump:
        for image, caption, _ in records.captions:
            if caption:
                print(json.dumps({"image": as_json(image), "caption": caption}, ensure_ascii=False))
    elif manifest.items:
        _summarise(manifest, model, language)
        if found.good:
            _summarise_photos(list(found.good.values()), copies(digests))
    # Only a warning here: the settings may give the splits, or another file more images.
    if not (dump or problems):
        records.warnings += manifest.empty_splits()
    if records.warnings:
        log.warning(listing("warning", records.warnings))
    refuse(counted(len(problems), "problem"), problems)


def _summarise_photos(photos: list[Facts], same: list[list[str]]) -> None:
    sizes = sorted((facts.size for facts in photos), key=lambda size: (size[0] * size[1], size))
    least, median, most = ("{}×{}".format(*sizes[i]) for i in (0, len(sizes) // 2, -1))
    print(f"sizes:   {least} to {most}, median {median}" if least != most else f"sizes:   {most}")
    depths = sorted(Counter(facts.bits for facts in photos).items())
    print("depths:  " + ", ".join(f"{count} of {bits} bits" for bits, count in depths))
    if rescaled := sum(facts.is_rescaled for facts in photos):
        print(f"         {rescaled} shown in a range of their own; `window:` states one for all")
    examples = some((" = ".join(names[:3]) for names in same), 3)
    extra = sum(len(names) - 1 for names in same)
    print(f"copies:  {extra}: {examples}" if same else "copies:  none")


def _summarise(manifest: Manifest, model: str, language: str) -> None:
    counts = Counter(len(item.captions) for item in manifest.items)
    total = sum(count * images for count, images in counts.items())
    fewest, most = min(counts), max(counts)
    each = f"{fewest} to {most}" if fewest < most else str(most)
    sizes = Counter(len(photos_of(item.name)) for item in manifest.items)
    if max(sizes) == 1:
        print(f"read:    {total} captions of {len(manifest.items)} images, {each} an image")
    else:
        print(f"read:    {total} captions of {len(manifest.items)} items, {each} an item")
        by_size = ", ".join(f"{sizes[size]} of {size}" for size in sorted(sizes))
        print(f"items:   {by_size} images; {len(manifest.photos)} images in all")
    for image, caption, _ in manifest.records.captions[:3]:
        print(f"         {image}: {caption}")
    splits = ", ".join(f"{split} {size}" for split, size in manifest.sizes().items())
    print(f"splits:  {splits}; {manifest.left_out + manifest.unnamed} left out")

    settings = Catalog.here({}).model(model).text
    training = [item for item in manifest.usable() if item.split == "train"]
    raw = [c for item in training for c in item.captions[: settings.captions_per_image]]
    if tokens := [*filter(None, split(raw, language_of(raw, language), wording_of(raw, settings)))]:
        vocabulary, longest = fit(tokens, settings)
        words = [word for caption in tokens for word in caption]
        unknown = sum(word not in vocabulary.ids for word in words) / len(words)
        cut = sum(len(caption[longest:]) for caption in tokens) / len(words)
        print(f"words:   {model} keeps {len(vocabulary)}; of the training words {unknown:.1%} are")
        print(f"         unknown and {cut:.1%} are cut off, past a length of {longest}")
