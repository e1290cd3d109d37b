"""Region features: the rows that the bottom-up rule keeps of a detector's proposals."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from showtell.cache.costs import parameters
from showtell.config.data import Extractor, Regions
from showtell.hardware.kernels import for_inference
from showtell.vision.detectors import DETECTORS, Proposals
from showtell.vision.photos import scale_photo
from showtell.vision.store import Rows, as_stored


def choose(proposals: Proposals, rule: Regions) -> tuple[Tensor, Tensor, Tensor]:
    """Anderson's rule. Returns the kept proposals, best first, with their classes and scores."""
    from torchvision.ops import batched_nms  # here, since it takes as long to load as torch

    count, classes = proposals.scores.shape
    scores = proposals.scores.flatten()
    labels = torch.arange(classes, device=scores.device).repeat(count)
    survivors = batched_nms(proposals.boxes.flatten(0, 1), scores, labels, rule.overlap)
    surviving = torch.zeros_like(scores).index_copy(0, survivors, scores[survivors])
    surviving = surviving.view(count, classes)
    confidence, best = surviving.max(1)
    best = torch.where(confidence > 0, best, proposals.scores.argmax(1))
    wanted = min(max(int((confidence >= rule.confidence).sum()), rule.least), rule.most)
    kept = confidence.argsort(descending=True, stable=True)[:wanted]
    return kept, best[kept], confidence[kept]


class Detector:
    """A detector with its preprocessing. `prepare` may run in other threads."""

    batch = 1  # padding photos to one size would make each depend on its neighbours

    def __init__(self, settings: Extractor, weights: Path, device: torch.device) -> None:
        kind = DETECTORS[str(settings.detector)]
        self.rule = settings.regions
        self.device = device
        self.weights = weights
        self.model = for_inference(kind(weights, self.rule), device)
        self.parameters = parameters(self.model)
        self.classes: list[str] = vars(self.model)["classes"]

    def prepare(self, image: Image.Image) -> Rows:
        return {"pixels": scale_photo(image, self.rule.short_side, self.rule.long_side)}

    def __call__(self, photos: Sequence[Rows]) -> list[Rows]:
        return [self._detect(photo["pixels"]) for photo in photos]

    @torch.inference_mode()
    def _detect(self, photo: np.ndarray) -> Rows:
        pixels = torch.from_numpy(photo).to(self.device).permute(2, 0, 1).float()
        proposals = self.model(pixels)
        size = pixels.new_tensor([pixels.size(2), pixels.size(1)] * 2)
        proposals = proposals._replace(boxes=(proposals.boxes / size).clamp(0, 1))
        kept, classes, scores = choose(proposals, self.rule)
        names = np.array([name.encode() for name in self.classes])
        return {
            "features": as_stored(proposals.features[kept].cpu().numpy(), self.weights),
            "boxes": proposals.boxes[kept, classes].cpu().numpy(),
            "classes": names[classes.cpu().numpy()],
            "scores": scores.cpu().numpy(),
        }
