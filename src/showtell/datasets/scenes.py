"""The demo's data: drawn scenes that cannot be described without looking at them."""

import itertools
import random
from pathlib import Path

from PIL import Image, ImageDraw

from showtell.io.files import write_json

SIZE = 224
COLOURS = {
    "red": (220, 40, 40),
    "green": (40, 160, 60),
    "blue": (40, 80, 220),
    "yellow": (245, 205, 30),
    "purple": (150, 60, 190),
    "black": (25, 25, 25),
}
SHAPES = ("circle", "square", "triangle", "cross")
# How the first shape stands to the second and back, then each one's place and centre.
ARRANGEMENTS = (
    ("above", "below", "at the top", "at the bottom", (0.5, 0.26), (0.5, 0.74)),
    ("left of", "right of", "on the left", "on the right", (0.26, 0.5), (0.74, 0.5)),
    ("over", "under", "at the top left", "at the bottom right", (0.27, 0.27), (0.73, 0.73)),
    ("over", "under", "at the top right", "at the bottom left", (0.73, 0.27), (0.27, 0.73)),
)


def _draw_shape(pen: ImageDraw.ImageDraw, thing: str, x: float, y: float, r: float) -> None:
    colour, shape = thing.split()
    ink = COLOURS[colour]
    if shape == "circle":
        pen.circle((x, y), r, ink)
    elif shape == "cross":
        pen.rectangle((x - r, y - r / 3, x + r, y + r / 3), ink)
        pen.rectangle((x - r / 3, y - r, x + r / 3, y + r), ink)
    else:
        pen.regular_polygon((x, y, r * 1.15), 4 if shape == "square" else 3, fill=ink)


def generate(folder: Path, count: int) -> None:
    """Write photos and Karpathy-format captions. No scene occurs twice."""
    rng = random.Random(0)
    things = [f"{colour} {shape}" for colour in COLOURS for shape in SHAPES]
    scenes = list(itertools.product(itertools.permutations(things, 2), ARRANGEMENTS))
    (folder / "images").mkdir(parents=True)
    images = []
    for number, ((a, b), arrangement) in enumerate(rng.sample(scenes, count)):
        forth, back, place_a, place_b, *centres = arrangement
        image = Image.new("RGB", (2 * SIZE,) * 2, tuple(rng.randint(228, 255) for _ in "rgb"))
        for thing, centre in zip((a, b), centres, strict=True):
            x, y = (image.width * (part + rng.uniform(-0.04, 0.04)) for part in centre)
            _draw_shape(ImageDraw.Draw(image), thing, x, y, image.width * rng.uniform(0.13, 0.18))
        name = f"scene-{number:04}.jpg"
        image.reduce(2).save(folder / "images" / name, quality=92)
        captions = (
            f"A {a} {forth} a {b}.",
            f"A {b} {back} a {a}.",
            f"A {a} {place_a} and a {b} {place_b}.",
            f"There is a {a} {forth} a {b}.",
            f"The picture shows a {b} {place_b} with a {a} {place_a}.",
        )
        split = {8: "val", 9: "test"}.get(number % 10, "train")
        images.append(
            {"filename": name, "split": split, "sentences": [{"raw": c} for c in captions]}
        )
    write_json(folder / "dataset_demo.json", {"images": images})
