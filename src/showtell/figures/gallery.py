"""Which test images a page shows, and what it needs of each."""

import random
import string
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from showtell.figures.attention import DIM, Style, heatmap, thumbnail
from showtell.figures.html import picture
from showtell.io.files import read_json
from showtell.vision.photos import load_photo

EACH = 8
PHOTO_SIDE, SHADE_SIDE = 440, 96
MOST_WORDS = 80  # with a shade of their own, which bounds the page's size


def choose(scores: Sequence[float]) -> dict[str, list[int]]:
    """Positions of the best, the worst and random images, none of them twice."""
    ranked = sorted(range(len(scores)), key=lambda i: -scores[i])
    each = min(EACH, len(ranked) // 3)
    middle = ranked[each : len(ranked) - each]
    groups = {
        "Random": random.Random(0).sample(middle, min(EACH, len(middle))),
        "Best": ranked[:each],
        "Worst": ranked[::-1][:each],
    }
    return {title: group for title, group in groups.items() if group}


def photo_paths(photos: Path | None) -> dict[str, str]:
    return {name: path for name, (_, path) in read_json(photos).items()} if photos else {}


def shown_photo(path: str | None) -> Image.Image:
    """Imported features come without photos; their attention is drawn on a blank."""
    return thumbnail(load_photo(path) if path else Image.new("RGB", (4, 3), "#c9ced6"), PHOTO_SIDE)


def words_with_shades(
    words: list[str],
    arrays: Mapping[str, np.ndarray],
    photo: Image.Image,
    style: Style,
    invented: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """From a caption's attention, boxes and gates. A shade is clear where the model looked."""
    size, shown = thumbnail(photo, SHADE_SIDE).size, []
    bare = [word.lower().strip(string.punctuation).removesuffix("'s") for word in words]
    spans = [(i, p) for p in map(str.split, invented) for i in range(len(words))]
    marked = {i + n for i, p in spans if bare[i : i + len(p)] == p for n in range(len(p))}
    for i, word in enumerate(words):
        shade = None
        if i < MOST_WORDS and "attention" in arrays:
            lit = np.asarray(heatmap(arrays["attention"][i], arrays["boxes"], size, style))
            cover = Image.fromarray(((255 - lit) * (1 - DIM)).astype(np.uint8) & 0xFC)
            shade = picture(Image.merge("LA", [Image.new("L", size), cover]), "png")
        gates = arrays["gates"][i].astype(float).round(2).tolist() if "gates" in arrays else []
        shown.append({"text": word, "shade": shade, "gates": gates, "invented": i in marked})
    return shown
