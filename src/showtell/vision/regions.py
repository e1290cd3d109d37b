"""Region features: the rows that the bottom-up rule keeps of a detector's proposals."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from showtell.cache.costs import parameters
from showtell.config.data import Extractor, Regions
from showtell.hardware.kernels import for_inference
from showtell.io.streams import batched
from showtell.vision.detectors import Detectron2, Detr, Frcnn, Proposals
from showtell.vision.photos import scale_photo
from showtell.vision.store import Rows, as_stored
from showtell.vision.vg import Vg

DETECTORS = {"frcnn": Frcnn, "detectron2": Detectron2, "detr": Detr}  # that know their classes
GPU_BATCH = 8  # photos of one size
GPU_WINDOW = 128  # photos among which those are looked for


def choose(proposals: Proposals, rule: Regions) -> tuple[Tensor, Tensor, Tensor]:
    """Anderson's rule. Returns the kept proposals, best first, with their classes and scores."""
    if proposals.boxes.size(1) == 1:
        survives = _survivors_of_shared_boxes(proposals.boxes[:, 0], proposals.scores, rule.overlap)
    else:
        survives = _survivors_of_refined_boxes(proposals.boxes, proposals.scores, rule.overlap)
    surviving = torch.where(survives, proposals.scores, 0)
    confidence, best = surviving.max(1)
    best = torch.where(confidence > 0, best, proposals.scores.argmax(1))
    wanted = min(max(int((confidence >= rule.confidence).sum()), rule.least), rule.most)
    kept = confidence.argsort(descending=True, stable=True)[:wanted]
    return kept, best[kept], confidence[kept]


def _survivors_of_refined_boxes(boxes: Tensor, scores: Tensor, overlap: float) -> Tensor:
    """Class-wise suppression, as a mask [R, C], where each class has its boxes: [R, C, 4]."""
    from torchvision.ops import batched_nms  # here, since it takes as long to load as torch

    count, classes = scores.shape
    labels = torch.arange(classes, device=scores.device).repeat(count)
    survivors = batched_nms(boxes.flatten(0, 1), scores.flatten(), labels, overlap)
    survives = torch.zeros(count * classes, dtype=torch.bool, device=scores.device)
    survives[survivors] = True
    return survives.view(count, classes)


def _survivors_of_shared_boxes(boxes: Tensor, scores: Tensor, overlap: float) -> Tensor:
    """The same for boxes [R, 4] that all classes share, so that one R × R table serves them all.

    In each round, every class keeps its best undecided box, and drops those that overlap it.
    """
    from torchvision.ops import box_iou

    decides = box_iou(boxes, boxes) > overlap
    decides.fill_diagonal_(True)  # a box without area does not overlap itself
    undecided = scores.T.clone(memory_format=torch.contiguous_format)  # [C, R]; -1 once decided
    survives = torch.zeros_like(undecided, dtype=torch.bool)
    classes = torch.arange(len(undecided), device=scores.device)
    while True:
        score, best = undecided.max(1)
        unfinished = score >= 0
        if not unfinished.any():
            return survives.T
        survives[classes, best] |= unfinished
        undecided.masked_fill_(decides[best], -1)


class Detector:
    """A detector with its preprocessing. `prepare` may run in other threads."""

    def __init__(
        self, settings: Extractor, weights: Path, device: torch.device, class_names: list[str]
    ) -> None:
        self.rule = settings.regions
        self.device = device
        self.weights = weights
        model: nn.Module
        if settings.detector == "vg":
            model = Vg(weights, self.rule, class_names)
        else:
            model = DETECTORS[str(settings.detector)](weights, self.rule)
        self.model = for_inference(model, device)
        self.parameters = parameters(self.model)
        self.classes: list[str] = vars(self.model)["classes"]
        self._names = np.array([name.encode() for name in self.classes])
        # One photo keeps a CPU busy.
        self.batch = GPU_WINDOW if device.type == "cuda" else 1
        self.at_once = GPU_BATCH if device.type == "cuda" else 1

    def prepare(self, image: Image.Image) -> Rows:
        pixels = scale_photo(image, self.rule.short_side, self.rule.long_side)
        return {"pixels": pixels, "scale": np.array(max(pixels.shape[:2]) / max(image.size))}

    def __call__(self, photos: Sequence[Rows]) -> list[Rows]:
        """Only photos of one size run together: padding would make each depend on the others."""
        by_size = defaultdict(list)
        for place, photo in enumerate(photos):
            by_size[photo["pixels"].shape].append(place)
        rows: dict[int, Rows] = {}
        for same_size in by_size.values():
            for places in batched(same_size, self.at_once):
                found = self._detect([photos[place] for place in places])
                rows.update(zip(places, found, strict=True))
        return [rows[place] for place in range(len(photos))]

    @torch.inference_mode()
    def _detect(self, photos: Sequence[Rows]) -> list[Rows]:
        pixels = torch.from_numpy(np.stack([photo["pixels"] for photo in photos]))
        pixels = pixels.to(self.device).permute(0, 3, 1, 2).float()
        size = pixels.new_tensor([pixels.size(3), pixels.size(2)] * 2)
        scales = [float(photo["scale"]) for photo in photos]
        return [self._rows(proposals, size) for proposals in self.model(pixels, scales)]

    def _rows(self, proposals: Proposals, size: Tensor) -> Rows:
        proposals = proposals._replace(boxes=(proposals.boxes / size).clamp(0, 1))
        kept, classes, scores = choose(proposals, self.rule)
        boxes = proposals.boxes.expand(*proposals.scores.shape, 4)
        return {
            "features": as_stored(proposals.features[kept].cpu().numpy(), self.weights),
            "boxes": boxes[kept, classes].cpu().numpy(),
            "classes": self._names[classes.cpu().numpy()],
            "scores": scores.cpu().numpy(),
        }
