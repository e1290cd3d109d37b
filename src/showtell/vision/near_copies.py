"""Photos that are one picture, resized or saved again. It needs no features, so splits can use it.

A sketch of a few pixels proposes pairs, and a close look at both photos decides.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import lru_cache

import numpy as np
from PIL import Image

from showtell.cache.paths import MEMO
from showtell.datasets.separation import Digests, first_of_each
from showtell.errors import ShowtellError
from showtell.hardware.machine import usable_cpus
from showtell.io.files import digest, read_json, write_json
from showtell.io.progress import Progress
from showtell.io.streams import prefetched
from showtell.vision.photos import load_small

SKETCH_SIDE = 6
SKETCH_DISTANCE = 2.5  # in levels, as a root mean square
CANDIDATES = 4  # for each photo
BLOCK = 256
CLOSE_SIDE = 128  # at most
LEAST_CORRELATION = 0.95
# At any one place. A changed word, or a bird in a camera trap's scene, makes another photo.
MOST_BRIGHTNESS_APART = 16
MOST_COLOUR_APART = 40


@dataclass
class Seen:
    """What is known of photos, by their digests."""

    sketches: dict[str, str] = field(default_factory=dict)  # in hexadecimal
    verdicts: dict[str, bool] = field(default_factory=dict)  # of two digests, in order


def joined_digests(
    paths: Mapping[str, str], digests: Digests, dataset: str = ""
) -> dict[str, str | None]:
    """These digests, with one for all near copies of a photo. A `dataset` has them remembered."""
    files = {found: paths[name] for name, found in digests.items() if found}
    first = _remembered(files, dataset) if dataset and files else _first_copies(files, Seen())
    return {name: first.get(str(found), found) for name, found in digests.items()}


def _remembered(files: Mapping[str, str], dataset: str) -> dict[str, str]:
    """Each plan asks again, so the answer lies apart from the long list of sketches."""
    name = digest(["near copies", re.sub(r"-fold\d+$", "", dataset)])
    answer_file = MEMO / f"{name}.json"
    seen_file = MEMO / f"{name}-seen.json"
    key = digest(sorted(files))
    answers = read_json(answer_file) if answer_file.exists() else {}
    if key not in answers:
        seen = Seen(**read_json(seen_file)) if seen_file.exists() else Seen()
        answers = {key: _first_copies(files, seen)}
        with suppress(OSError):  # a folder that is read-only can still be planned in
            write_json(seen_file, asdict(seen))
            write_json(answer_file, answers)
    return answers[key]


def _first_copies(files: Mapping[str, str], seen: Seen) -> dict[str, str]:
    """For each photo that has near copies, the first digest among them."""
    new = [file for file in files if file not in seen.sketches]
    sketches = prefetched(_sketch, map(files.__getitem__, new), threads=usable_cpus(), ahead=64)
    progress = Progress("looking for copies among", len(new), "photos", grows=False)
    for sketch, file in zip(progress.over(sketches), new, strict=True):
        if sketch:
            seen.sketches[file] = sketch

    load = lru_cache(32)(lambda file: load_small(files[file], 3 * CLOSE_SIDE))
    pairs = []
    for pair in _candidates({file: seen.sketches[file] for file in files if file in seen.sketches}):
        name = " ".join(sorted(pair))
        if name not in seen.verdicts:
            seen.verdicts[name] = is_same_picture(*map(load, sorted(pair)))
        if seen.verdicts[name]:
            pairs.append(pair)
    return first_of_each(pairs)


def _sketch(path: str) -> str | None:
    with suppress(ShowtellError):  # the check of the photos names it
        small = load_small(path, 32 * SKETCH_SIDE)
        return small.resize((SKETCH_SIDE,) * 2, Image.Resampling.BILINEAR).tobytes().hex()
    return None


def _candidates(sketches: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Near sketches have near means. So they are sorted by that, and only neighbours compared."""
    pixels = {file: bytes.fromhex(sketch) for file, sketch in sketches.items()}
    files = sorted(pixels, key=lambda file: (sum(pixels[file]), file))
    length = 3 * SKETCH_SIDE**2
    # Sums of such whole numbers are exact in float32, so every machine finds the same pairs.
    levels = np.frombuffer(b"".join(map(pixels.__getitem__, files)), np.uint8)
    values = levels.reshape(len(files), length).astype(np.float32) - 128
    means = values.mean(1)
    squares = (values**2).sum(1)
    for start in range(0, len(files), BLOCK):
        mine = slice(start, start + BLOCK)
        end = np.searchsorted(means, means[mine][-1] + SKETCH_DISTANCE, "right")
        theirs = slice(start, end)
        distances = squares[mine, None] + squares[theirs] - 2 * values[mine] @ values[theirs].T
        for row, distance in enumerate(distances):
            near = np.flatnonzero(distance <= SKETCH_DISTANCE**2 * length)
            near = near[near > row]
            for column in near[np.argsort(distance[near], kind="stable")[:CANDIDATES]]:
                yield files[start + row], files[start + column]


def is_same_picture(first: Image.Image, second: Image.Image) -> bool:
    """Their fine structure agrees, and they differ nowhere. So blank frames are no copies."""
    side = max(8, min(CLOSE_SIDE, min(*first.size, *second.size) // 3))
    ours, theirs = (
        np.asarray(image.resize((side, side)).convert("YCbCr"), np.float32)
        for image in (first, second)
    )
    apart = np.abs(ours - theirs)
    if apart[..., 0].max() > MOST_BRIGHTNESS_APART or apart[..., 1:].max() > MOST_COLOUR_APART:
        return False
    return float(edges(ours[..., 0]) @ edges(theirs[..., 0])) >= LEAST_CORRELATION


def edges(grey: np.ndarray) -> np.ndarray:
    """The steps between neighbouring pixels of [..., side, side], as vectors of length 1 or 0."""
    steps = [np.diff(grey, axis=axis).reshape(*grey.shape[:-2], -1) for axis in (-2, -1)]
    vectors = np.concatenate(steps, -1)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-3)
