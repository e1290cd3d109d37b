"""Pictures that no model of snapshots or aerial photos has learnt from."""

import textwrap
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

from showtell.vision.photos import load_photo

DOCS = Path(__file__).parents[1] / "docs"
FONTS = ("DejaVu Sans", "DejaVu Serif", "DejaVu Sans Mono", "STIXGeneral")
# One file of each real study in pydicom and pydicom-data: CT, MR, X-ray, ultrasound and isotope.
STUDIES = """
    CT_small MR_small examples_overlay examples_palette examples_rgb_color examples_ybr_color
    J2K_pixelrep_mismatch 693_UNCR JPEG2000_UNC MR2_UNCR RG1_UNCR RG3_UNCR color-px
    eCT_Supplemental emri_small explicit_VR-UN gdcm-US-ALOKA-16
""".split()


def scans() -> Iterator[Image.Image]:
    from pydicom.data import get_testdata_file

    for study in STUDIES:
        path = get_testdata_file(f"{study}.dcm", download=False)
        if not path:
            raise SystemExit(f"{study}.dcm is missing: pip install pydicom-data")
        yield load_photo(str(path))


def documents(count: int, seed: int) -> Iterator[Image.Image]:
    """Pages of this manual, askew on a scanner's glass or a desk."""
    rng = np.random.default_rng(seed)
    lines = [line for page in sorted(DOCS.glob("*.md")) for line in page.read_text().splitlines()]
    for family in islice(cycle(FONTS), count):
        size = int(rng.integers(9, 28))
        chosen = lines[rng.integers(len(lines) - 60) :][:60]
        text = "\n".join(textwrap.fill(line, 950 // size) for line in chosen)
        page = Image.new("RGB", (620, 877), tuple(rng.integers(225, 256, 3)))
        font = ImageFont.truetype(findfont(family), size)
        ImageDraw.Draw(page).text((40, 50), text, fill=tuple(rng.integers(70, size=3)), font=font)
        desk = tuple(rng.integers(256, size=3))
        yield page.rotate(rng.normal(0, 3), Image.Resampling.BICUBIC, True, fillcolor=desk)


def blank_frames(count: int, seed: int) -> Iterator[Image.Image]:
    """Black, white, grey or any colour; bare, or with a sensor's noise and uneven light."""
    rng = np.random.default_rng(seed)
    ramp = np.linspace(-1, 1, 240)[:, None, None]
    for number in range(count):
        colour = [0, 255, rng.integers(256), rng.integers(256, size=3)][number % 4]
        pixels = np.zeros((240, 320, 3)) + colour
        if number >= count // 3:
            pixels += rng.uniform(0, 12) * rng.normal(size=pixels.shape) + rng.uniform(0, 20) * ramp
        yield Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
