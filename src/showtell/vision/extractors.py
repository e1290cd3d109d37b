"""The extractor that an identity describes, ready to run."""

import logging
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from showtell.config.catalog import Catalog
from showtell.config.data import Extractor
from showtell.errors import ShowtellError
from showtell.hardware.devices import CPU
from showtell.vision.grids import Grid
from showtell.vision.identity import WIDTHS, ExtractorId, identify
from showtell.vision.regions import Detector

log = logging.getLogger(__name__)


def for_photos(trained_on: ExtractorId, width: int) -> ExtractorId:
    """The extractor itself. Anderson's published features stand for the detector that made them."""
    if trained_on.sha256 or trained_on.name != "bottom-up" or width != WIDTHS["vg"]:
        return trained_on
    log.info("this model reads Anderson's features, so photos go through his detector, `vg`")
    return identify("vg", Catalog.here().extractor("vg"))


def open_extractor(identity: ExtractorId, device: torch.device, model: Path) -> Grid | Detector:
    if not identity.sha256:
        raise ShowtellError(
            f"this model reads imported features ('{identity.name}'), which showtell cannot "
            "compute from a photo. Use `Captioner.caption_features`, or a `from:` extractor."
        )
    settings = Extractor(**identity.settings)
    if settings.backbone:
        return Grid(settings, identity.locate(model), device)
    return Detector(settings, identity.locate(model), device, identity.class_names(model))


def try_backbone(identity: ExtractorId) -> None:
    """Run a backbone on a test picture, to refuse a faulty one before any photo is cropped."""
    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype="u1"))
    name = identity.settings["backbone"]
    size = identity.settings["crop"]["size"]
    try:
        grid = open_extractor(identity, CPU, Path(identity.name))
        first, second = (grid([grid.prepare(picture)])[0]["features"] for _ in range(2))
    except ShowtellError:
        raise
    except Exception as error:  # other people's models fail in every way
        cause = f"{type(error).__name__}: {str(error).strip()}".partition("\n")[0]
        raise ShowtellError(
            f"extractors.{identity.name}: {name} gives no feature map for a picture of {size} × "
            f"{size} pixels ({cause}). Leave out `crop:` to use its own size, or choose another "
            "backbone."
        ) from None
    if not np.allclose(first, second, rtol=0.01, atol=0.01 * np.abs(first).max()):
        raise ShowtellError(
            f"extractors.{identity.name}: {name} gives other rows each time for one picture, as "
            "a model does that masks or shuffles its patches. For MAE, use timm's weights, such "
            "as timm/vit_base_patch16_224.mae."
        )
