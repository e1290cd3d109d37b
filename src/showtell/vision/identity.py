"""What made a set of features: all that is needed to make them again, and to refuse others."""

from pathlib import Path
from typing import Any

from pydantic import ConfigDict, model_serializer

from showtell.config.data import Crop, Extractor
from showtell.config.section import Section
from showtell.errors import ShowtellError
from showtell.io.files import digest, read_json
from showtell.pretrained.hub import VG_DETECTOR, image_processor
from showtell.pretrained.locate import locate, locate_pinned, pin, weights_digest
from showtell.vision.class_names import PUBLISHED_NAMES, read_class_names

PUBLISHED = {
    "vgg19": "https://download.pytorch.org/models/vgg19-dcbb9e9d.pth",
    "frcnn": "https://download.pytorch.org/models/fasterrcnn_resnet50_fpn_coco-258fb6c6.pth",
    "detectron2": "https://dl.fbaipublicfiles.com/detectron2/COCO-Detection/"
    "faster_rcnn_R_101_C4_3x/138204752/model_final_298dad.pkl",
    "detr": "facebook/detr-resnet-50",
    "vg": VG_DETECTOR,
}
# The others' widths are in their weights.
WIDTHS = {"vgg19": 512, "frcnn": 1024, "detectron2": 2048, "vg": 2048}


class ExtractorId(Section):
    """Imported features have only a name, and older models no `commit` or `preprocessing`."""

    model_config = ConfigDict(extra="allow")
    name: str = ""
    settings: dict[str, Any] = {}  # those of `Extractor` that it reads
    weights: str | None = None  # an absolute path, a URL or a Hugging Face name
    sha256: str | None = None
    commit: str | None = None  # of a Hugging Face model
    preprocessing: dict[str, Any] = {}  # mean, std, and a digest of the model's config
    classes: dict[str, str] = {}  # the `source` and `sha256` of a file of class names

    @model_serializer(mode="wrap")
    def _only_what_is_known(self, dump: Any) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value}

    @property
    def is_grid(self) -> bool:
        return "backbone" in self.settings

    @property
    def has_summary(self) -> bool:
        return bool(self.settings.get("summary"))

    @property
    def weights_key(self) -> str:
        """A digest of the settings and weights, without the backbone's path, which may move."""
        return digest([{k: v for k, v in self.settings.items() if k != "backbone"}, self.sha256])

    @property
    def key(self) -> str:
        """Equal for extractors that give equal features, whatever they are called."""
        extra = self.preprocessing or self.classes.get("sha256")  # rows hold their class names
        return digest([self.weights_key, extra]) if extra else self.weights_key

    def matches(self, other: "ExtractorId") -> bool:
        both_know = self.preprocessing and other.preprocessing
        return self.key == other.key if both_know else self.weights_key == other.weights_key

    def __str__(self) -> str:
        weights = f", weights {self.sha256[:8]}" if self.sha256 else ""
        return f"'{self.name}' (settings {self.key[:8]}{weights})"

    def locate(self, model: Path) -> Path:
        """Find its weights. `model` is the folder or store that names them, and may have moved."""

        def fits(path: Path) -> bool:
            same = weights_digest(path) == self.sha256
            if same and self.preprocessing:
                return self.preprocessing == preprocessing_id(path)
            return same

        return locate_pinned(str(self.weights), self.commit, model, fits)

    def class_names(self, model: Path) -> list[str]:
        """Empty, unless they have a file of their own."""
        return read_class_names(self.class_names_file(model)) if self.classes else []

    def class_names_file(self, model: Path) -> Path:
        def fits(path: Path) -> bool:
            return weights_digest(path) == self.classes["sha256"]

        return locate_pinned(self.classes["source"], None, model, fits)


def weights_source(settings: Extractor) -> str:
    kind = str(settings.backbone or settings.detector)
    return settings.weights or PUBLISHED.get(kind, kind)


def class_names_source(settings: Extractor) -> str | None:
    return (settings.classes or PUBLISHED_NAMES) if settings.detector == "vg" else None


def identify(name: str, settings: Extractor) -> ExtractorId:
    """Fetch an extractor's weights, and settle what its settings leave to them."""
    kind = settings.backbone or settings.detector
    source = weights_source(settings)
    path = locate(source)
    if kind != "vg" and path.is_file() != (kind in ("vgg19", "frcnn", "detectron2")):
        wanted = "a Hugging Face model folder" if path.is_file() else "one weights file"
        raise ShowtellError(f"extractors.{name}: {kind} needs {wanted}, which {source} is not.")
    if settings.backbone:
        used = settings.only("backbone", "grid", "summary", "precision")
        used["crop"] = (settings.crop or Crop(**preprocessing(path)["crop"])).model_dump()
    else:
        used = settings.only("detector", "regions")
    pinned: dict[str, Any] = dict(zip(("weights", "sha256", "commit"), pin(source), strict=True))
    if names := class_names_source(settings):
        return ExtractorId(name=name, settings=used, classes=_pin_names(name, names), **pinned)
    return ExtractorId(name=name, settings=used, preprocessing=preprocessing_id(path), **pinned)


def _pin_names(extractor: str, source: str) -> dict[str, str]:
    try:
        path = locate(source)
    except ShowtellError as error:
        raise ShowtellError(
            f"extractors.{extractor}.classes: the names of the detector's classes cannot be had. "
            f"Set it to a copy of Anderson's objects_vocab.txt.\n{error}"
        ) from None
    read_class_names(path)
    pinned, sha256, _ = pin(source)
    return {"source": pinned, "sha256": sha256}


def preprocessing_id(weights: Path) -> dict[str, Any]:
    if weights.is_file():  # such models' input is fixed in our code
        return {}
    stated = preprocessing(weights)
    config = read_json(weights / "config.json")
    return {"mean": stated["mean"], "std": stated["std"], "config": digest(config)}


def preprocessing(folder: Path) -> dict[str, Any]:
    """A timm or transformers model's own account of its input."""
    if folder.is_file():  # torchvision's ImageNet models
        return {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225], "crop": {}}
    if timm := read_json(folder / "config.json").get("pretrained_cfg"):
        size = timm["input_size"][-1]
        fit = "whole" if timm.get("crop_mode") == "squash" else "centre"
        crop = {"fit": fit, "size": size, "resize": int(size / timm.get("crop_pct", 0.875))}
        return {"mean": timm["mean"], "std": timm["std"], "crop": crop, "timm": True}
    if (stated := image_processor(folder)) is None:
        raise ShowtellError(f"{folder}: no preprocessor_config.json, so not an image model.")
    size = _side(stated.get("size") or 224)
    if stated.get("do_center_crop"):
        crop = {"size": _side(stated["crop_size"]), "resize": max(size, _side(stated["crop_size"]))}
    elif stated.get("crop_pct") and size < 384:  # ConvNeXt's processor, which ResNet shares
        crop = {"size": size, "resize": int(size / stated["crop_pct"])}
    else:
        crop = {"fit": "whole", "size": size}
    if not stated.get("do_normalize", True):
        return {"mean": [0.0] * 3, "std": [1.0] * 3, "crop": crop}
    return {"mean": stated["image_mean"], "std": stated["image_std"], "crop": crop}


def _side(size: int | dict[str, int]) -> int:
    return size if isinstance(size, int) else size.get("shortest_edge") or size["height"]
