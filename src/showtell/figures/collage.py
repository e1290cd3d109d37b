"""An item's photos as one picture, so that pages and figures can treat it as one photo."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from showtell.figures.attention import points_somewhere, thumbnail

MOST_IN_A_ROW = 3
GAP = 0.03  # between two photos, as a share of a photo's long side


class Collage(NamedTuple):
    image: Image.Image
    frames: np.ndarray  # [photos, 4]: each photo's box, as fractions of the image

    def placed(self, boxes: np.ndarray, places: np.ndarray | None) -> np.ndarray:
        """boxes[L, 4], each in the photo at its place, as boxes in the collage."""
        if places is None:
            return boxes
        frames = self.frames[places]
        corners = np.tile(frames[:, :2], 2)
        sizes = np.tile(frames[:, 2:] - frames[:, :2], 2)
        # A row that sums up its whole photo must still point nowhere.
        return np.where(points_somewhere(boxes)[:, None], corners + boxes * sizes, boxes)


def collage(photos: Sequence[Image.Image], side: int) -> Collage:
    """From left to right and then down. Each photo's long side has `side` pixels."""
    small = [thumbnail(photo, side) for photo in photos]
    count = len(small)
    columns = count if count <= MOST_IN_A_ROW else math.ceil(math.sqrt(count))
    gap = round(GAP * side)
    cell = np.max([photo.size for photo in small], axis=0)
    width, height = (cell + gap) * (columns, math.ceil(count / columns)) - gap
    image = Image.new("RGB", (int(width), int(height)), "white")
    frames = []
    for place, photo in enumerate(small):
        row, column = divmod(place, columns)
        left, top = (cell + gap) * (column, row) + (cell - photo.size) // 2
        image.paste(photo, (int(left), int(top)))
        frames.append((left, top, left + photo.width, top + photo.height))
    return Collage(image, np.array(frames) / np.tile(image.size, 2))
