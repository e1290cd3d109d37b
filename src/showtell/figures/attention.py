"""Where a model looked for each word, laid over the upright photo."""

import math
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from showtell.figures.saving import as_bytes
from showtell.io.files import write_bytes

Style = Literal["smooth", "cell", "boxes"]
PANEL = 320  # pixels on a panel's long side
SIGMA = 20 / 16  # the paper's Gaussian, in cells of its 14 × 14 grid
DIM = 0.25  # how bright the photo stays where the model does not look
MOST_BOXES = 3
COLOURS = "viridis"  # its lightness only rises, so it reads in grey too
OPACITY = 0.6


def thumbnail(photo: Image.Image, side: int = PANEL) -> Image.Image:
    scale = side / max(photo.size)
    width, height = (max(1, round(length * scale)) for length in photo.size)
    return photo.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)


def points_somewhere(boxes: np.ndarray) -> np.ndarray:
    """For each row, whether its box is only a part of the photo."""
    return (boxes != (0, 0, 1, 1)).any(1)


def heatmap(
    weights: np.ndarray, boxes: np.ndarray, size: tuple[int, int], style: Style
) -> Image.Image:
    """A grey map of one word's attention, brightest at its peak.

    Each row lights its own box, and boxes are fractions of the upright photo. So the map lines up
    whatever was rotated, squashed or cropped on the way to the network.
    """
    if (local := points_somewhere(boxes)).any():
        weights, boxes = weights[local], boxes[local]
    corners = np.round(boxes * np.tile(size, 2)).astype(int)
    heat = np.zeros(size[::-1], np.float32)
    lit = [weights.argmax()] if style == "cell" else range(len(weights))
    for row in lit:
        left, top, right, bottom = corners[row]
        area = heat[top : max(bottom, top + 1), left : max(right, left + 1)]
        np.maximum(area, weights[row], out=area)
    image = _normalised(heat)
    if style == "smooth":
        cell = np.median(corners[:, 2:] - corners[:, :2], 0)
        sigma = cell * min(SIGMA, SIGMA * math.sqrt(len(weights)) / 14)  # less on a coarser grid
        image = _normalised(np.asarray(image.filter(ImageFilter.GaussianBlur(tuple(sigma)))))
    return image


def _normalised(heat: np.ndarray) -> Image.Image:
    return Image.fromarray((heat * (255 / max(float(heat.max()), 1e-12))).round().astype(np.uint8))


def overlay(
    photo: Image.Image, weights: np.ndarray, boxes: np.ndarray, style: Style
) -> Image.Image:
    from matplotlib import colormaps

    heat = colormaps[COLOURS](np.asarray(heatmap(weights, boxes, photo.size, style)), bytes=True)
    panel = Image.blend(photo.convert("L").convert("RGB"), Image.fromarray(heat[..., :3]), OPACITY)
    if style == "boxes":
        for row in np.argsort(-weights)[:MOST_BOXES]:
            width = max(1, round(3 * weights[row] / weights.max()))
            left, top, right, bottom = boxes[row] * np.tile(photo.size, 2)
            corners = (left, top, max(left, right), max(top, bottom))
            ImageDraw.Draw(panel).rectangle(corners, outline="white", width=width)
    return panel


def write_figure(
    photo: Image.Image,
    words: list[str],
    attention: np.ndarray,
    boxes: np.ndarray,
    style: Style,
    out: Path,
    comment: str = "",
    across: int = 1,
) -> None:
    """The photo, then a panel for each word, as in Show, Attend and Tell. `out` says the format.

    A collage that is several photos `across` gets panels that much larger.
    """
    from matplotlib import colormaps
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import ListedColormap
    from matplotlib.figure import Figure

    small = thumbnail(photo, PANEL * across)
    panels = [small, *(overlay(small, weights, boxes, style) for weights in attention)]
    rows = math.ceil(len(panels) / max(1, 6 // across))
    columns = math.ceil(len(panels) / rows)
    shape = np.clip(small.height / small.width, 0.3, 1.5)
    inches = 1.7 * across
    figure = Figure((inches * columns + 0.8, (inches * shape + 0.3) * rows), layout="constrained")
    for number, (word, panel) in enumerate(zip(["", *words], panels, strict=True), 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.imshow(panel)
        axes.set_title(word, fontsize=12, parse_math=False)
        axes.set_axis_off()
    on_grey = OPACITY * colormaps[COLOURS](np.arange(256))[:, :3] + (1 - OPACITY) / 2
    scale = figure.colorbar(ScalarMappable(cmap=ListedColormap(on_grey)), ax=figure.axes, aspect=25)
    scale.set_ticks([0, 0.5, 1])
    scale.set_label("share of peak attention", fontsize=9)
    write_bytes(
        out, as_bytes(figure, out.suffix[1:], comment, dpi=100 if out.suffix == ".png" else 200)
    )
