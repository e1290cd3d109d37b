"""Which test images a page shows, and what it needs of each."""

import math
import random
import re
import string
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from showtell.datasets.items import has_photos, photos_of
from showtell.figures.attention import DIM, Style, heatmap, thumbnail
from showtell.figures.collage import Collage, collage
from showtell.figures.html import picture
from showtell.io.files import read_json
from showtell.vision.photos import load_listed

EACH = 8
PHOTO_SIDE = 440
SHADE_SIDE = 96
MOST_WORDS = 80  # with a shade of their own, which bounds the page's size


def choose(scores: Mapping[str, Sequence[float]], count: int) -> dict[str, dict[str, list[int]]]:
    """Positions of the best and the worst images by each score, and of random ones beside them."""
    ranked = {key: sorted(range(count), key=values.__getitem__) for key, values in scores.items()}
    each = min(EACH, count // 3) if ranked else 0
    shuffled = random.Random(0).sample(range(count), count)

    def beside(order: list[int]) -> list[int]:
        middle = set(order[each : count - each])
        return [place for place in shuffled if place in middle][:EACH]

    groups = {
        "Best": {key: order[::-1][:each] for key, order in ranked.items()},
        "Worst": {key: order[:each] for key, order in ranked.items()},
        "Random": {key: beside(order) for key, order in (ranked or {"": shuffled}).items()},
    }
    return {title: by_key for title, by_key in groups.items() if any(by_key.values())}


def photo_paths(photos: Path | None) -> dict[str, list[str]]:
    """Each photo's [key, path], by its name."""
    return read_json(photos) if photos else {}


def shown_item(name: str, paths: Mapping[str, Sequence[str]]) -> Collage | None:
    if not has_photos(paths, name):
        return None
    photos = [load_listed(paths[photo]) for photo in photos_of(name)]
    return collage(photos, PHOTO_SIDE // math.ceil(math.sqrt(len(photos))))


def words_with_shades(
    caption: str,
    words: list[str],
    arrays: Mapping[str, np.ndarray],
    photo: Collage | None,
    style: Style,
    invented: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """Each word with its gates and its shade, a cover that is clear where the model looked."""
    size = thumbnail(photo.image, SHADE_SIDE).size if photo else None
    boxes = photo.placed(arrays["boxes"], arrays.get("places")) if photo else None
    marked = _places_of(invented, words)
    shown = []
    for i, (space, word) in enumerate(_as_written(words, caption)):
        shade = None
        if size and boxes is not None and i < MOST_WORDS:
            lit = np.asarray(heatmap(arrays["attention"][i], boxes, size, style))
            cover = Image.fromarray(((255 - lit) * (1 - DIM)).astype(np.uint8) & 0xFC)
            shade = picture(Image.merge("LA", [Image.new("L", size), cover]), "png")
        gates = arrays["gates"][i].astype(float).round(2).tolist() if "gates" in arrays else []
        shown.append(
            {"text": word, "space": space, "shade": shade, "gates": gates, "invented": i in marked}
        )
    return shown


def _as_written(words: list[str], caption: str) -> Iterator[tuple[str, str]]:
    """What the caption has before each word, such as a space or nothing, and then that word."""
    rest = caption
    for word in words:
        if found := re.search(re.escape(word), rest, re.IGNORECASE):
            yield rest[: found.start()], found[0]
            rest = rest[found.end() :]
        else:
            yield " ", word


def _places_of(phrases: Sequence[str], words: list[str]) -> set[int]:
    """The places of the words that make up any of these lower-case phrases."""
    bare = [word.lower().strip(string.punctuation).removesuffix("'s") for word in words]
    places: set[int] = set()
    for phrase in map(str.split, phrases):
        for start in range(len(words)):
            if bare[start : start + len(phrase)] == phrase:
                places.update(range(start, start + len(phrase)))
    return places
