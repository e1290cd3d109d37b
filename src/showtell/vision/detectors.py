"""The COCO-trained detectors.

A detector takes pixels[B, 3, height, width] and the factor by which each photo was scaled, and
gives all the proposals of each.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn

from showtell.config.data import Regions
from showtell.errors import ShowtellError
from showtell.pretrained.load import fill, from_transformers, read_weights
from showtell.vision.identity import preprocessing


class Proposals(NamedTuple):
    features: Tensor  # [R, D]
    scores: Tensor  # [R, C], without the background
    boxes: Tensor  # in pixels: [R, C, 4] if refined for each class, else [R, 1, 4]


def or_whole_image(boxes: Tensor, pixels: Tensor) -> Tensor:
    """An image in which nothing is proposed still needs a row."""
    return boxes if len(boxes) else boxes.new_tensor([[0, 0, pixels.size(2), pixels.size(1)]])


class Frcnn(nn.Module):
    """torchvision's Faster R-CNN with a ResNet-50 FPN; rows are 1024 wide."""

    def __init__(self, weights: Path, rule: Regions) -> None:
        from torchvision.models import detection, resnet50
        from torchvision.ops import FrozenBatchNorm2d

        super().__init__()
        # The published weights were trained with frozen batch norm, without an epsilon.
        body = resnet50(norm_layer=lambda width: FrozenBatchNorm2d(width, eps=0.0))
        backbone = detection.backbone_utils._resnet_fpn_extractor(body, 0)
        names = detection.FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]
        self.model = detection.FasterRCNN(
            backbone, len(names), rpn_post_nms_top_n_test=rule.proposals
        )
        fill(self.model, read_weights(weights), weights, "torchvision's fasterrcnn_resnet50_fpn")
        self.real = [i for i, name in enumerate(names) if i and name != "N/A"]
        self.classes = [names[i] for i in self.real]

    def forward(self, pixels: Tensor, scales: Sequence[float]) -> list[Proposals]:
        from torchvision.models.detection.image_list import ImageList

        transform = self.model.transform
        heads = self.model.roi_heads
        padded = transform.batch_images([transform.normalize(photo / 255) for photo in pixels])
        images = ImageList(padded, [(pixels.size(2), pixels.size(3))] * len(pixels))
        maps = self.model.backbone(padded)
        proposed, _ = self.model.rpn(images, maps)
        boxes = [or_whole_image(found, pixels[0]) for found in proposed]
        features = heads.box_head(heads.box_roi_pool(maps, boxes, images.image_sizes))
        logits, deltas = heads.box_predictor(features)
        scores = logits.softmax(1)[:, self.real]
        refined = heads.box_coder.decode(deltas, boxes)[:, self.real]
        counts = [len(found) for found in boxes]
        return [
            *map(Proposals, features.split(counts), scores.split(counts), refined.split(counts))
        ]


class Detectron2(nn.Module):
    """The model zoo's Faster R-CNN R101-C4; rows are the mean of res5, 2048 wide."""

    CONFIG = "COCO-Detection/faster_rcnn_R_101_C4_3x.yaml"

    def __init__(self, weights: Path, rule: Regions) -> None:
        try:
            from detectron2 import data, model_zoo, modeling
            from detectron2.utils.file_io import PathManager
        except ImportError:
            raise ShowtellError(
                "detectron2 is not installed for this interpreter. `showtell env detectron2` "
                "creates its environment."
            ) from None

        super().__init__()
        PathManager.set_logging(False)  # iopath's telemetry, which prints a traceback of its own
        config = model_zoo.get_config(self.CONFIG)
        config.MODEL.DEVICE = "cpu"
        config.MODEL.RPN.POST_NMS_TOPK_TEST = rule.proposals
        self.model = modeling.build_model(config)
        fill(self.model, read_weights(weights), weights, f"detectron2's {self.CONFIG}")
        self.classes = data.MetadataCatalog.get(config.DATASETS.TRAIN[0]).thing_classes

    def forward(self, pixels: Tensor, scales: Sequence[float]) -> list[Proposals]:
        images = self.model.preprocess_image([{"image": bgr} for bgr in pixels.flip(1)])
        maps = self.model.backbone(images.tensor)
        proposed, _ = self.model.proposal_generator(images, maps)
        return [
            self._describe(maps["res4"][i : i + 1], found.proposal_boxes, pixels[i])
            for i, found in enumerate(proposed)
        ]

    def _describe(self, res4: Tensor, boxes: Any, photo: Tensor) -> Proposals:
        heads = self.model.roi_heads
        boxes.tensor = or_whole_image(boxes.tensor, photo)
        features = heads.res5(heads.pooler([res4], [boxes])).mean((2, 3))
        logits, deltas = heads.box_predictor(features)
        refined = heads.box_predictor.box2box_transform.apply_deltas(deltas, boxes.tensor)
        return Proposals(features, logits.softmax(1)[:, :-1], refined.unflatten(1, (-1, 4)))


class Detr(nn.Module):
    """DETR, whose object queries serve as proposals; rows are 256 wide."""

    def __init__(self, weights: Path, rule: Regions) -> None:
        super().__init__()
        self.model = from_transformers("AutoModelForObjectDetection", weights)
        self.preprocessing = preprocessing(weights)
        names = self.model.config.id2label
        self.real = [i for i in sorted(names) if names[i] != "N/A"]
        self.classes = [names[i] for i in self.real]

    def forward(self, pixels: Tensor, scales: Sequence[float]) -> list[Proposals]:
        from torchvision.ops import box_convert

        mean, std = (
            pixels.new_tensor(self.preprocessing[key]).view(3, 1, 1) for key in ("mean", "std")
        )
        output = self.model((pixels / 255 - mean) / std)
        size = pixels.new_tensor([pixels.size(3), pixels.size(2)] * 2)
        boxes = box_convert(output.pred_boxes, "cxcywh", "xyxy") * size
        scores = output.logits.softmax(2)[:, :, self.real]
        return [*map(Proposals, output.last_hidden_state, scores, boxes[:, :, None])]
