"""The published ports of Anderson's Visual Genome detector, read into the names of `vg.Vg`.

airsplay's files and `unc-nlp/frcnn-vg-finetuned` follow detectron2's conventions. MILVLG's keep
Caffe's: two logits for each anchor, the background first, and boxes that include their last pixel.
"""

import re
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from showtell.config.layers import read_settings
from showtell.errors import ShowtellError, some
from showtell.pretrained.load import read_weights
from showtell.pretrained.locate import weights_files

WHAT = "the Visual Genome Faster R-CNN R101"
MEAN = [102.9801, 115.9465, 122.7717]  # blue, green, red
ANCHORS = 12  # in each cell: four sizes in three shapes

# From the published names to ours, applied in this order.
_RENAMED = {
    r"^backbone\.stem\.": "body.",
    r"^backbone\.res2\.": "body.layer1.",
    r"^backbone\.res3\.": "body.layer2.",
    r"^backbone\.res4\.": "body.layer3.",
    r"^roi_heads\.res5\.": "head.",
    r"\.conv(\d)\.norm\.": r".bn\1.",
    r"\.shortcut\.norm\.": ".downsample.1.",
    r"\.shortcut\.": ".downsample.0.",
    r"^proposal_generator\.rpn_head\.conv\.": "hidden.",
    r"^proposal_generator\.rpn_head\.objectness_logits\.": "objectness.",
    r"^proposal_generator\.rpn_head\.anchor_deltas\.": "deltas.",
    r"^proposal_generator\.anchor_generator\.cell_anchors\.0$": "anchors",
    r"^roi_heads\.box_predictor\.cls_score\.": "classifier.",
}
# The refined boxes and the attributes, which Anderson's rule does not read, and bookkeeping.
_UNUSED = re.compile(r"^roi_heads\.box_predictor\.(?!cls_score)|num_batches_tracked$|^pixel_")
# What a Hugging Face folder's config.yaml may say, of the things that no tensor's shape shows.
_CONFIG = {
    "model.max_pool": True,
    "model.pixel_mean": MEAN,
    "model.pixel_std": [1, 1, 1],
    "anchor_generator.offset": 0,
    "rpn.bbox_reg_weights": [1, 1, 1, 1],
    "resnets.stride_in_1x1": True,
    "roi_box_head.pooler_resolution": 14,
    "roi_box_head.res5halve": False,
}


class Port(NamedTuple):
    tensors: dict[str, Tensor]
    published_names: dict[str, str]  # by ours, for messages
    like_caffe: bool


def read_port(weights: Path) -> Port:
    """`weights` is a file, or a folder like that on Hugging Face."""
    if (config := weights / "config.yaml").exists():
        _check_config(config)
    tensors = {}
    published_names = {}
    for file in weights_files(weights):
        for name, tensor in read_weights(file).items():
            if not _UNUSED.search(name):
                tensors[_our_name(name)] = tensor.float()
                published_names[_our_name(name)] = name
    if lacking := [n for n in ("objectness.bias", "body.layer1.0.bn1.bias") if n not in tensors]:
        raise ShowtellError(
            f"{weights}: not weights for {WHAT}: it has nothing for {some(lacking)}. Give a file "
            "of airsplay/py-bottom-up-attention, or a Caffe R101 one of MILVLG's."
        )
    return Port(tensors, published_names, tensors["objectness.bias"].numel() == 2 * ANCHORS)


def _our_name(name: str) -> str:
    for pattern, replacement in _RENAMED.items():
        name = re.sub(pattern, replacement, name)
    return name


def _check_config(path: Path) -> None:
    stated: dict[str, Any] = {}
    for section, settings in read_settings(path).items():
        if isinstance(settings, dict):
            stated |= {f"{section}.{key}".lower(): value for key, value in settings.items()}
    for key, expected in _CONFIG.items():
        if stated.get(key, expected) != expected:
            raise ShowtellError(
                f"{path}: {key} is {stated[key]}, and Anderson's detector has {expected}. "
                "Set the extractor's `weights:` to a file of airsplay's or MILVLG's."
            )
