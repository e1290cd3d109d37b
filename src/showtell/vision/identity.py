"""What made a set of features: all that is needed to make them again, and to refuse others."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from showtell.config.data import Crop, Extractor
from showtell.errors import ShowtellError
from showtell.files import digest, read_json
from showtell.weights import locate, weights_digest

Identity = dict[str, Any]

PUBLISHED = {
    "vgg19": "https://download.pytorch.org/models/vgg19-dcbb9e9d.pth",
    "frcnn": "https://download.pytorch.org/models/fasterrcnn_resnet50_fpn_coco-258fb6c6.pth",
    "detectron2": "https://dl.fbaipublicfiles.com/detectron2/COCO-Detection/"
    "faster_rcnn_R_101_C4_3x/138204752/model_final_298dad.pkl",
    "detr": "facebook/detr-resnet-50",
}
WIDTHS = {"vgg19": 512, "frcnn": 1024, "detectron2": 2048}  # the others' are in their weights


def identify(name: str, settings: Extractor) -> Identity:
    """Fetch an extractor's weights, and settle what its settings leave to them."""
    kind = str(settings.backbone or settings.detector)
    source = settings.weights or PUBLISHED.get(kind, kind)
    path = locate(source)
    if path.is_file() != (kind in ("vgg19", "frcnn", "detectron2")):
        wanted = "a Hugging Face model folder" if path.is_file() else "one weights file"
        raise ShowtellError(f"extractors.{name}: {kind} needs {wanted}, which {source} is not.")
    if settings.backbone:
        used = settings.only("backbone", "grid", "summary", "precision")
        used["crop"] = (settings.crop or _own_crop(path)).model_dump()
    else:
        used = settings.only("detector", "regions")
    if Path(source).expanduser().exists():
        source = str(path)  # absolute, so that the model captions from any folder
    return {"name": name, "settings": used, "weights": source, "sha256": weights_digest(path)}


def essence(identity: Mapping[str, Any]) -> str:
    """Equal for extractors that give equal features, whatever they are called."""
    settings = dict(identity.get("settings", {}))
    settings.pop("backbone", None)  # a folder may move; its weights say what it is
    return digest([settings, identity.get("sha256")])


def label(identity: Mapping[str, Any]) -> str:
    weights = f", weights {identity['sha256'][:8]}" if identity.get("sha256") else ""
    return f"'{identity['name']}' (settings {essence(identity)[:8]}{weights})"


def verified_weights(identity: Identity) -> Path:
    path = locate(identity["weights"])
    if weights_digest(path) != identity["sha256"]:
        raise ShowtellError(
            f"{identity['weights']}: these are not the weights of extractor {label(identity)}. "
            "Put the original ones back, or extract and train again with `--forcerun weights`."
        )
    return path


def preprocessing(folder: Path) -> dict[str, Any]:
    """A timm or transformers model's own account of its input."""
    if folder.is_file():  # torchvision's ImageNet models
        return {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225], "crop": {}}
    if timm := read_json(folder / "config.json").get("pretrained_cfg"):
        size = timm["input_size"][-1]
        fit = "whole" if timm.get("crop_mode") == "squash" else "centre"
        crop = {"fit": fit, "size": size, "resize": int(size / timm.get("crop_pct", 0.875))}
        return {"mean": timm["mean"], "std": timm["std"], "crop": crop, "timm": True}
    if not (folder / "preprocessor_config.json").exists():
        raise ShowtellError(f"{folder}: no preprocessor_config.json, so not an image model.")
    own = read_json(folder / "preprocessor_config.json")
    size = _side(own.get("size", 224))
    if own.get("do_center_crop"):
        crop = {"size": _side(own["crop_size"]), "resize": max(size, _side(own["crop_size"]))}
    elif own.get("crop_pct") and size < 384:  # ConvNeXt's processor, which ResNet shares
        crop = {"size": size, "resize": int(size / own["crop_pct"])}
    else:
        crop = {"fit": "whole", "size": size}
    if not own.get("do_normalize", True):
        return {"mean": [0.0] * 3, "std": [1.0] * 3, "crop": crop}
    return {"mean": own["image_mean"], "std": own["image_std"], "crop": crop}


def _side(size: int | dict[str, int]) -> int:
    return size if isinstance(size, int) else size.get("shortest_edge") or size["height"]


def _own_crop(weights: Path) -> Crop:
    return Crop(**preprocessing(weights)["crop"])
