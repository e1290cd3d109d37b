"""An export captions a few photos, and must say what the model itself says."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from showtell.datasets.scenes import generate
from showtell.errors import ShowtellError, refuse
from showtell.export.onnx_folder import SCRIPT
from showtell.model_folder.folder import ModelFolder

SCENES = 6
# Rounding moves a log-probability by about a thousandth, and can turn the search at a near tie.
TOLERANCE = 0.02
ONE_TIE_IN = 6


class Said(NamedTuple):
    caption: str
    log_prob: float


def drawn_photos(folder: Path) -> list[Path]:
    """Scenes of the demo, in several proportions, so that the crop is checked too."""
    generate(folder, SCENES)
    photos = sorted(folder.glob("images/*"))
    for number, photo in enumerate(photos):
        with Image.open(photo) as image:
            stretched = image.resize((180 + 60 * number, 300))
        stretched.save(photo)
    return photos


def said_by_model(model: ModelFolder, photos: Sequence[Path]) -> list[Said]:
    import torch

    from showtell.decoding.options import Options
    from showtell.decoding.photos import PhotoCaptioner
    from showtell.hardware.devices import CPU

    said = []
    with torch.random.fork_rng([]):
        torch.manual_seed(0)  # hard attention may sample
        for outcome in PhotoCaptioner(model, CPU, "float32").each(photos, Options(), ()):
            if isinstance(outcome, ShowtellError):
                raise outcome
            said.append(Said(outcome.text, outcome.log_prob))
    return said


def said_by_script(export: Path, photos: Sequence[Path]) -> list[Said]:
    command = [sys.executable, str(export / SCRIPT), "--json", "--", *map(str, photos)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise ShowtellError(f"the exported {SCRIPT} failed:\n{done.stderr.strip()}")
    rows = map(json.loads, done.stdout.splitlines())
    return [Said(row["caption"], row["log_prob"]) for row in rows]


def refuse_differences(
    photos: Sequence[Path], real: Sequence[Said], exported: Sequence[Said]
) -> None:
    """If there are more than rounding explains."""
    differences = [
        f"{photo.name}: '{ours.caption}' ({ours.log_prob:.3f}) "
        f"became '{theirs.caption}' ({theirs.log_prob:.3f})"
        for photo, ours, theirs in zip(photos, real, exported, strict=True)
        if ours.caption != theirs.caption or not abs(ours.log_prob - theirs.log_prob) < TOLERANCE
    ]
    if len(differences) > len(photos) // ONE_TIE_IN:
        refuse(
            "the export does not caption as the model does, so it was not kept",
            differences,
            "Check it on other photos with --photos, or try the other --format.",
        )
