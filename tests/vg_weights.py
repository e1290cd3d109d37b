"""Random weights under the names and shapes of the Visual Genome detector's published ports."""

import pickle
import zlib
from pathlib import Path

import numpy as np
import torch
from PIL import Image

BLOCKS = {"backbone.res2": 3, "backbone.res3": 4, "backbone.res4": 23, "roi_heads.res5": 3}
ANCHORS = "proposal_generator.anchor_generator.cell_anchors.0"
CLASS_NAMES = ["dog", "television,tv", *(f"thing{number}" for number in range(2, 1600))]


def photo(width=200, height=152, seed=0):
    coarse = np.random.default_rng(seed).integers(256, size=(6, 8, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.NEAREST)


def _shapes(width, like_caffe):
    """Of each layer's weight. The published files have width 64."""
    normed = {"backbone.stem.conv1": (64, 3, 7, 7)}
    given = 64
    for stage, (name, blocks) in enumerate(BLOCKS.items()):
        inner = width * 2**stage
        outer = 256 * 2**stage
        normed[f"{name}.0.shortcut"] = (outer, given, 1, 1)
        for block in range(blocks):
            normed[f"{name}.{block}.conv1"] = (inner, given, 1, 1)
            normed[f"{name}.{block}.conv2"] = (inner, inner, 3, 3)
            normed[f"{name}.{block}.conv3"] = (outer, inner, 1, 1)
            given = outer
    biased = {
        "proposal_generator.rpn_head.conv": (512, 1024, 3, 3),
        "proposal_generator.rpn_head.objectness_logits": (24 if like_caffe else 12, 512, 1, 1),
        "proposal_generator.rpn_head.anchor_deltas": (48, 512, 1, 1),
        "roi_heads.box_predictor.cls_score": (1601, 2048),
        "roi_heads.box_predictor.bbox_pred": (4, 2048),  # is never read, so need not be whole
    }
    return normed, biased


def _anchors(like_caffe):
    if like_caffe:
        sides = [(w * s, h * s) for w, h in ((23, 12), (16, 16), (11, 22)) for s in (4, 8, 16, 32)]
        return [[8 - w / 2, 8 - h / 2, 7 + w / 2, 7 + h / 2] for w, h in sides]
    sides = [(s / r**0.5, s * r**0.5) for s in (64, 128, 256, 512) for r in (0.5, 1, 2)]
    return [[-w / 2, -h / 2, w / 2, h / 2] for w, h in sides]


def random_weights(width=4, like_caffe=False):
    """Scaled so that the rows stay near 1, the boxes near their anchors, and some classes win."""
    arrays = {ANCHORS: np.array(_anchors(like_caffe), np.float32)}
    gains = {"stem.conv1": 0.02, "conv3": 0.3, "anchor_deltas": 0.2, "cls_score": 6}

    def draw(name, shape, low, high):
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        arrays[name] = low + (high - low) * rng.random(shape, np.float32)

    normed, biased = _shapes(width, like_caffe)
    for name, shape in (normed | biased).items():
        gain = next((gain for end, gain in gains.items() if name.endswith(end)), 1)
        bound = gain * float(np.sqrt(4 / np.prod(shape[1:])))
        draw(f"{name}.weight", shape, -bound, bound)
        if name in biased:
            draw(f"{name}.bias", shape[0], -0.1, 0.1)
            continue
        draw(f"{name}.norm.weight", shape[0], 0.8, 1.2)
        draw(f"{name}.norm.bias", shape[0], -0.05, 0.05)
        draw(f"{name}.norm.running_mean", shape[0], -0.05, 0.05)
        draw(f"{name}.norm.running_var", shape[0], 0.8, 1.2)
    return arrays


def write_pickle(path, arrays):
    """As airsplay's files are, and the one on Hugging Face."""
    Path(path).write_bytes(pickle.dumps({"model": arrays, "__author__": "a test"}, protocol=3))


def write_checkpoint(path, arrays):
    """As MILVLG's are, in the format before torch 1.6."""
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    torch.save({"model": tensors}, path, _use_new_zipfile_serialization=False)


def write_class_names(path):
    Path(path).write_text("\n".join(CLASS_NAMES) + "\n")
