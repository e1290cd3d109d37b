"""Which test images a page shows, and what it needs of each."""

import random
import string
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from showtell.datasets.words import join
from showtell.figures.attention import DIM, Style, heatmap, thumbnail
from showtell.figures.html import picture
from showtell.io.files import read_json
from showtell.vision.photos import load_photo

EACH = 8
PHOTO_SIDE = 440
SHADE_SIDE = 96
MOST_WORDS = 80  # with a shade of their own, which bounds the page's size


def choose(scores: Mapping[str, Sequence[float]], count: int) -> dict[str, dict[str, list[int]]]:
    """Positions of the best and the worst images by each score, and of random ones beside them."""
    ranked = {key: sorted(range(count), key=values.__getitem__) for key, values in scores.items()}
    each = min(EACH, count // 3) if ranked else 0
    middle = next(iter(ranked.values()), range(count))[each : count - each]
    groups = {
        "Best": {key: order[::-1][:each] for key, order in ranked.items()},
        "Worst": {key: order[:each] for key, order in ranked.items()},
        "Random": {"": random.Random(0).sample(middle, min(EACH, len(middle)))},
    }
    return {title: by_key for title, by_key in groups.items() if any(by_key.values())}


def photo_paths(photos: Path | None) -> dict[str, str]:
    return {name: path for name, (_, path) in read_json(photos).items()} if photos else {}


def shown_photo(path: str) -> Image.Image:
    return thumbnail(load_photo(path), PHOTO_SIDE)


def words_with_shades(
    words: list[str],
    arrays: Mapping[str, np.ndarray],
    photo: Image.Image | None,
    style: Style,
    invented: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """Each word with its gates and its shade, a cover that is clear where the model looked."""
    size = thumbnail(photo, SHADE_SIDE).size if photo else None
    marked = _places_of(invented, words)
    shown = []
    for i, word in enumerate(words):
        shade = None
        if size and i < MOST_WORDS:
            lit = np.asarray(heatmap(arrays["attention"][i], arrays["boxes"], size, style))
            cover = Image.fromarray(((255 - lit) * (1 - DIM)).astype(np.uint8) & 0xFC)
            shade = picture(Image.merge("LA", [Image.new("L", size), cover]), "png")
        gates = arrays["gates"][i].astype(float).round(2).tolist() if "gates" in arrays else []
        space = _between(words[i - 1], word) if i else ""
        shown.append(
            {"text": word, "space": space, "shade": shade, "gates": gates, "invented": i in marked}
        )
    return shown


def _between(left: str, right: str) -> str:
    return join([left, right]).removeprefix(left).removesuffix(right)


def _places_of(phrases: Sequence[str], words: list[str]) -> set[int]:
    """The places of the words that make up any of these lower-case phrases."""
    bare = [word.lower().strip(string.punctuation).removesuffix("'s") for word in words]
    places: set[int] = set()
    for phrase in map(str.split, phrases):
        for start in range(len(words)):
            if bare[start : start + len(phrase)] == phrase:
                places.update(range(start, start + len(phrase)))
    return places
