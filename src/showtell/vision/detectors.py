"""Three detectors, each from pixels[3, height, width] to all its proposals."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from showtell.config.data import Regions
from showtell.errors import ShowtellError
from showtell.pretrained.load import fill, from_transformers, read_weights
from showtell.pretrained.pickles import ARRAYS, read_pickle
from showtell.vision.identity import preprocessing


class Proposals(NamedTuple):
    features: Tensor  # [R, D]
    scores: Tensor  # [R, C], without the background
    boxes: Tensor  # [R, C, 4] in pixels: each proposal as refined for each class


def _or_whole_image(boxes: Tensor, pixels: Tensor) -> Tensor:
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

    def forward(self, pixels: Tensor) -> Proposals:
        from torchvision.models.detection.image_list import ImageList

        transform = self.model.transform
        heads = self.model.roi_heads
        padded = transform.batch_images([transform.normalize(pixels / 255)])
        images = ImageList(padded, [(pixels.size(1), pixels.size(2))])
        maps = self.model.backbone(padded)
        boxes = [_or_whole_image(self.model.rpn(images, maps)[0][0], pixels)]
        features = heads.box_head(heads.box_roi_pool(maps, boxes, images.image_sizes))
        logits, deltas = heads.box_predictor(features)
        refined = heads.box_coder.decode(deltas, boxes)
        return Proposals(features, logits.softmax(1)[:, self.real], refined[:, self.real])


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
        if weights.suffix == ".pkl":
            arrays = read_pickle(weights, ARRAYS).get("model", {})
            state = {name: torch.from_numpy(array) for name, array in arrays.items()}
        else:
            state = read_weights(weights)
        fill(self.model, state, weights, f"detectron2's {self.CONFIG}")
        self.classes = data.MetadataCatalog.get(config.DATASETS.TRAIN[0]).thing_classes

    def forward(self, pixels: Tensor) -> Proposals:
        heads = self.model.roi_heads
        images = self.model.preprocess_image([{"image": pixels.flip(0)}])  # it reads BGR
        maps = self.model.backbone(images.tensor)
        (found,), _ = self.model.proposal_generator(images, maps)
        boxes = found.proposal_boxes
        boxes.tensor = _or_whole_image(boxes.tensor, pixels)
        features = heads.res5(heads.pooler([maps["res4"]], [boxes])).mean((2, 3))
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

    def forward(self, pixels: Tensor) -> Proposals:
        from torchvision.ops import box_convert

        mean, std = (
            pixels.new_tensor(self.preprocessing[key]).view(3, 1, 1) for key in ("mean", "std")
        )
        output = self.model(((pixels / 255 - mean) / std)[None])
        size = pixels.new_tensor([pixels.size(2), pixels.size(1)] * 2)
        boxes = box_convert(output.pred_boxes[0], "cxcywh", "xyxy") * size
        scores = output.logits[0].softmax(1)[:, self.real]
        return Proposals(
            output.last_hidden_state[0], scores, boxes[:, None].expand(*scores.shape, 4)
        )


DETECTORS = {"frcnn": Frcnn, "detectron2": Detectron2, "detr": Detr}
