"""Grid features: a backbone's last map, one row for each cell."""

import inspect
import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from showtell.cache.costs import parameters
from showtell.config.data import Crop, Extractor
from showtell.errors import ShowtellError
from showtell.hardware.engine import Engine, has_engine
from showtell.hardware.kernels import DTYPES, for_inference
from showtell.io.files import read_json
from showtell.io.streams import batched
from showtell.pretrained.load import fill, from_transformers, read_weights
from showtell.pretrained.locate import is_large, weights_digest
from showtell.vision.identity import preprocessing
from showtell.vision.photos import crop_photo
from showtell.vision.store import Rows, as_stored

# Each backbone maps pixels[B, 3, S, S] to (map[B, D, H, W], summary[B, D] or None).
Maps = tuple[Tensor, Tensor | None]
CONVERSION = 1  # raise it when `Transformers` computes something else, to outdate converted models

log = logging.getLogger(__name__)


class Vgg19(nn.Module):
    def __init__(self, weights: Path) -> None:
        from torchvision.models import vgg

        super().__init__()
        self.features = vgg.make_layers(vgg.cfgs["E"])[:36]  # up to the ReLU of conv5_4
        fill(self, read_weights(weights), weights, "torchvision's VGG-19")

    def forward(self, pixels: Tensor) -> Maps:
        return self.features(pixels), None


class Timm(nn.Module):
    def __init__(self, folder: Path, size: int) -> None:
        import timm

        super().__init__()
        stated = read_json(folder / "config.json")["pretrained_cfg"]
        resized = stated.get("fixed_input_size") and size != stated["input_size"][-1]
        options = {"img_size": size} if resized else {}  # timm then resamples the positions
        self.model = timm.create_model(
            f"local-dir:{folder}", pretrained=True, num_classes=0, **options
        )

    def forward(self, pixels: Tensor) -> Maps:
        hidden = self.model.forward_features(pixels)
        if hidden.ndim == 3:
            has_class_token = getattr(self.model, "num_prefix_tokens", 0)  # Hiera does not say
            return _as_map(hidden), hidden[:, 0] if has_class_token else None
        channels_last = getattr(self.model, "output_fmt", "") == "NHWC"
        return hidden.permute(0, 3, 1, 2) if channels_last else hidden, None


class Transformers(nn.Module):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        model = from_transformers("AutoModel", folder)
        self.model = getattr(model, "vision_model", model)  # CLIP and SigLIP hold text too
        self.native_size = getattr(self.model.config, "image_size", None)
        self.can_stretch = (
            "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        )

    def forward(self, pixels: Tensor) -> Maps:
        stretch = self.can_stretch and pixels.size(-1) != self.native_size
        output = self.model(pixels, **({"interpolate_pos_encoding": True} if stretch else {}))
        hidden = output.last_hidden_state
        if hidden.ndim == 4:
            return hidden, None
        grid = _as_map(hidden)
        pooled = getattr(output, "pooler_output", None)
        has_class_token = hidden.size(1) > grid[0, 0].numel()
        return grid, hidden[:, 0] if has_class_token else pooled


def _as_map(tokens: Tensor) -> Tensor:
    """Patch tokens follow the class and register tokens."""
    side = math.isqrt(tokens.size(1))
    return tokens[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))


def load_backbone(settings: Extractor, weights: Path) -> nn.Module:
    if "timm" in preprocessing(weights):
        return Timm(weights, (settings.crop or Crop()).size)
    return (Vgg19 if settings.backbone == "vgg19" else Transformers)(weights)


def as_rows(grid: Tensor, summary: Tensor | None, settings: Extractor) -> Tensor:
    """[B, L, D]: the map's cells, row by row, and then the summary if that is wanted."""
    grid = grid.float()
    if summary is None:
        summary = grid.mean((2, 3))
    if settings.grid:
        grid = nn.functional.adaptive_avg_pool2d(grid, settings.grid)
    rows = grid.flatten(2).transpose(1, 2)
    return torch.cat([rows, summary[:, None].float()], 1) if settings.summary else rows


def _engine(weights: Path, size: int, precision: str, device: torch.device) -> Engine | None:
    """OpenVINO's version of a backbone, if its kind has been checked against torch's."""
    config = read_json(weights / "config.json") if weights.is_dir() else {}
    known = config.get("model_type") in ("dinov2", "siglip")
    if not (known and has_engine(device, precision) and is_large(weights)):
        return None
    key = [weights_digest(weights), config, CONVERSION]
    try:
        return Engine(lambda: Transformers(weights), key, size, precision)
    except ShowtellError:
        raise
    except Exception as error:  # as with a later transformers; torch gives the same rows
        cause = str(error).strip().partition("\n")[0]
        log.warning("warning: %s runs in torch, since OpenVINO failed: %s", weights, cause)
        return None


class Grid:
    """A backbone with its preprocessing. `prepare` may run in other threads."""

    def __init__(self, settings: Extractor, weights: Path, device: torch.device) -> None:
        stated = preprocessing(weights)
        self.crop = settings.crop or Crop()
        self.settings = settings
        self.device = device
        self.backbone: Callable[[Tensor], Any]
        self.dtype = DTYPES[settings.precision]
        self.batch = 64 if device.type == "cuda" else 4  # on a CPU, what stays in the cache
        if engine := _engine(weights, self.crop.size, settings.precision, device):
            self.backbone = engine
            self.dtype = torch.float32
            self.batch = 16 * engine.threads
            self.parameters = engine.parameters
        else:
            backbone = load_backbone(settings, weights)
            self.backbone = for_inference(backbone, device, settings.precision)
            self.parameters = parameters(backbone)
        self.mean, self.std = (
            255 * torch.tensor(stated[key], device=device).view(3, 1, 1) for key in ("mean", "std")
        )

    def prepare(self, image: Image.Image) -> Rows:
        return crop_photo(image, self.crop)

    def __call__(self, crops: Sequence[Rows]) -> list[Rows]:
        return [rows for batch in batched(crops, self.batch) for rows in self._extract(batch)]

    @torch.inference_mode()
    def _extract(self, crops: Sequence[Rows]) -> list[Rows]:
        pixels = torch.from_numpy(np.concatenate([crop["pixels"] for crop in crops]))
        pixels = (pixels.to(self.device).permute(0, 3, 1, 2) - self.mean) / self.std
        grid, summary = self.backbone(pixels.to(self.dtype))
        rows = as_rows(grid, summary, self.settings)
        side = self.settings.grid or grid.size(2)
        features = as_stored(rows.cpu().numpy(), self.settings.backbone)
        return [
            {"features": image, "boxes": self._boxes(crop["boxes"][0], side)}
            for image, crop in zip(features, crops, strict=True)
        ]

    def _boxes(self, window: np.ndarray, side: int) -> np.ndarray:
        xs, ys = np.linspace(window[:2], window[2:], side + 1).T
        cells = [(xs[x], ys[y], xs[x + 1], ys[y + 1]) for y in range(side) for x in range(side)]
        if self.settings.summary:
            cells.append((0, 0, 1, 1))
        return np.array(cells, dtype=np.float32)
