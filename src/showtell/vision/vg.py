"""Anderson's Faster R-CNN (2018): a ResNet-101 trained on Visual Genome. Rows are 2048 wide."""

from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from showtell.config.data import Regions
from showtell.errors import ShowtellError, some
from showtell.pretrained.load import fill
from showtell.vision.class_names import VG_CLASSES
from showtell.vision.detectors import Proposals, or_whole_image
from showtell.vision.vg_weights import ANCHORS, MEAN, WHAT, read_port

STRIDE = 16  # pixels between the cells of the body's map
POOLED = 14  # cells a side of a proposal's map
CANDIDATES = 6000  # the best anchors, among which the proposals are chosen
PROPOSAL_OVERLAP = 0.7
SMALLEST_SIDE = 16  # of a proposal in Caffe, in the original photo's pixels
AT_ONCE = 100  # proposals in the head, where each takes 1.6 MB for every map


def _resnet(width: int) -> tuple[nn.Module, nn.Module]:
    """torchvision's, changed to Caffe's: the body up to res4, and res5 as the head."""
    from torchvision.models import resnet101

    net = resnet101(width_per_group=width)
    net.maxpool = nn.MaxPool2d(3, stride=2, ceil_mode=True)
    for stage in (net.layer2, net.layer3):
        stage[0].conv1.stride = (2, 2)
        stage[0].conv2.stride = (1, 1)
    # res5 keeps its map's size. torchvision's own option would not dilate the first block.
    net.layer4[0].downsample[0].stride = (1, 1)
    for block in net.layer4:
        block.conv2.stride = (1, 1)
        block.conv2.dilation = (2, 2)
        block.conv2.padding = (2, 2)
    body = ("conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3")
    return nn.Sequential(OrderedDict((name, getattr(net, name)) for name in body)), net.layer4


class Vg(nn.Module):
    anchors: Tensor  # [A, 4] around a cell. The ports differ in them, so each file holds its own.

    def __init__(self, weights: Path, rule: Regions, classes: list[str]) -> None:
        super().__init__()
        port = read_port(weights)
        self.like_caffe = port.like_caffe
        self.proposals = rule.proposals
        self.classes = classes
        width = port.tensors["body.layer1.0.bn1.bias"].numel()
        self.body, self.head = _resnet(width)
        self.hidden = nn.Conv2d(1024, 512, 3, padding=1)
        self.objectness = nn.Conv2d(512, 2 * ANCHORS if self.like_caffe else ANCHORS, 1)
        self.deltas = nn.Conv2d(512, 4 * ANCHORS, 1)
        self.classifier = nn.Linear(2048, VG_CLASSES + 1)
        self.register_buffer("anchors", torch.zeros(ANCHORS, 4))
        fill(self, port.tensors, weights, WHAT)
        if unknown := sorted(port.tensors.keys() - self.state_dict().keys()):
            names = some([port.published_names[name] for name in unknown], 3)
            raise ShowtellError(f"{weights}: not weights for {WHAT}, which has no {names}.")

    def forward(self, pixels: Tensor, scales: Sequence[float]) -> list[Proposals]:
        maps = self.body(pixels.flip(1) - pixels.new_tensor(MEAN).view(3, 1, 1))  # it reads BGR
        hidden = self.hidden(maps).relu()
        objectness = self.objectness(hidden).permute(0, 2, 3, 1)  # [B, H, W, A or 2A]
        if self.like_caffe:
            objectness = objectness[..., ANCHORS:] - objectness[..., :ANCHORS]
        deltas = self.deltas(hidden).permute(0, 2, 3, 1)  # [B, H, W, 4A]
        anchors = self._all_anchors(maps.size(2), maps.size(3))

        found = []
        for i, photo in enumerate(pixels):
            boxes = self._moved(anchors, deltas[i].reshape(-1, 4), photo)
            boxes = self._best(boxes, objectness[i].flatten(), scales[i])
            found.append(self._describe(maps[i : i + 1], or_whole_image(boxes, photo)))
        return found

    def _all_anchors(self, height: int, width: int) -> Tensor:
        """[H × W × A, 4]"""
        rows = torch.arange(height, device=self.anchors.device)
        columns = torch.arange(width, device=self.anchors.device)
        y, x = torch.meshgrid(rows, columns, indexing="ij")
        cells = STRIDE * torch.stack([x, y, x, y], 2)
        return (cells[:, :, None] + self.anchors).flatten(0, 2)

    def _with_last_pixel(self, boxes: Tensor) -> Tensor:
        """Caffe counts a side as x2 − x1 + 1, and torchvision as x2 − x1."""
        return boxes + boxes.new_tensor([0, 0, 1, 1]) if self.like_caffe else boxes

    def _moved(self, anchors: Tensor, deltas: Tensor, photo: Tensor) -> Tensor:
        from torchvision.models.detection._utils import BoxCoder
        from torchvision.ops import clip_boxes_to_image

        boxes = BoxCoder((1, 1, 1, 1)).decode_single(deltas, self._with_last_pixel(anchors))
        margin = 1 if self.like_caffe else 0
        return clip_boxes_to_image(boxes, (photo.size(1) - margin, photo.size(2) - margin))

    def _best(self, boxes: Tensor, objectness: Tensor, scale: float) -> Tensor:
        from torchvision.ops import nms

        extents = self._with_last_pixel(boxes)
        shorter_side = (extents[:, 2:] - extents[:, :2]).amin(1)
        order = objectness.argsort(descending=True, stable=True)
        if self.like_caffe:  # drops the small boxes first
            order = order[shorter_side[order] >= SMALLEST_SIDE * scale][:CANDIDATES]
        else:
            order = order[:CANDIDATES]
            order = order[shorter_side[order] > 0]
        kept = nms(extents[order], objectness[order], PROPOSAL_OVERLAP)
        return boxes[order[kept[: self.proposals]]]

    def _describe(self, body_map: Tensor, boxes: Tensor) -> Proposals:
        from torchvision.ops import roi_pool

        rows = []
        for part in boxes.split(AT_ONCE):
            pooled = roi_pool(body_map, [part], POOLED, spatial_scale=1 / STRIDE)
            rows.append(self.head(pooled).mean((2, 3)))
        features = torch.cat(rows)
        scores = self.classifier(features).softmax(1)
        without_background = scores[:, 1:] if self.like_caffe else scores[:, :-1]
        return Proposals(features, without_background, boxes[:, None])
