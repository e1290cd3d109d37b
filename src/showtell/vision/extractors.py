"""The extractor that an identity describes, ready to run."""

from pathlib import Path

import torch

from showtell.config.data import Extractor
from showtell.errors import ShowtellError
from showtell.vision.grids import Grid
from showtell.vision.identity import ExtractorId
from showtell.vision.regions import Detector


def open_extractor(identity: ExtractorId, device: torch.device, model: Path) -> Grid | Detector:
    if not identity.sha256:
        raise ShowtellError(
            f"this model reads imported features ('{identity.name}'), which showtell cannot "
            "compute from a photo. Use `Captioner.caption_features`, or a `from:` extractor."
        )
    settings = Extractor(**identity.settings)
    kind = Grid if settings.backbone else Detector
    return kind(settings, identity.locate(model), device)
