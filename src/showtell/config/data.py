"""Settings of data sets and extractors."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from showtell.config.choices import JUDGE, Precision
from showtell.config.metrics import DEFAULT_METRICS, MetricName, needing
from showtell.config.section import Amount, Count, Section, Several, Share
from showtell.io.download import file_name

SPLITS = ("train", "val", "test")
VAL2017 = (
    "http://images.cocodataset.org/annotations/annotations_trainval2017.zip"
    "#annotations/captions_val2017.json"
)


class Download(Section):
    url: str | None = None
    """Where the file is. With none, `note` says how to get it."""
    name: str | None = None
    """The file's name, if the address does not end in it."""
    holds: Literal["captions", "photos", "features"] = "photos"
    """A run fetches only what it needs."""
    sha256: str = ""
    """The file's SHA-256, or the start of it. A new `url` drops the one that it inherits."""
    gigabytes: Amount = 0
    """Its size, for the disk estimate."""
    note: str = ""
    """Shown when it cannot be downloaded."""

    @property
    def file(self) -> str:
        return Path(self.name).name if self.name else file_name(self.url or "")


class Splits(Section):
    train: str | None = None
    """A file that lists the training images."""
    val: str | None = None
    """The same for validation."""
    test: str | None = None
    """The same for the test."""


class Columns(Section):
    image: str | list[str] | None = None
    """The heading, JSON key or number of the images' column; several make a row one item."""
    caption: Several[str] = []
    """The same for the captions; one column or several."""
    split: str | None = None
    """The same for the splits."""
    fold: str | None = None
    """The heading of a column that states the `folds`; by default one such as `fold`."""

    @property
    def images(self) -> list[str]:
        return [self.image] if isinstance(self.image, str) else self.image or []


def known_encoding(name: str) -> str:
    try:
        b"a".decode(name, "ignore")
    except LookupError:
        raise ValueError(f"no encoding is called '{name}'; try cp1250, gbk or utf-16") from None
    return name


def rising(window: tuple[float, float]) -> tuple[float, float]:
    if window[0] >= window[1]:
        raise ValueError("give the value of black and then a greater one of white, as in [0, 4095]")
    return window


class Dataset(Section):
    images: Several[str] = []
    """Folders of photos, searched recursively. Imported features and Parquet's photos need none."""
    captions: Several[str] = []
    """Caption files, folders with `x.txt` beside each `x.jpg`, or a model's `predictions.json`."""
    columns: Columns = Columns()
    """Which columns of the caption files to read. By default their headings or cells tell."""
    encoding: Annotated[str, AfterValidator(known_encoding)] | None = None
    """Of caption files and split lists that are not Unicode, such as `cp1250`."""
    splits: Splits = Splits()
    """By default the caption file's, else 80/10/10 by a hash of the names."""
    keep_together: str | None = "auto"
    """A column whose images stay in one split or fold. `auto` takes one such as `patient_id`."""
    near_copies: bool = True
    """Treat a resized or re-saved photo as a copy. Without it, copies have the same bytes."""
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    """For cross-validation: adds the data sets `NAME-fold1` and so on, which share its features."""
    fold: Count | None = None
    """Which of the `folds` is the test split. `NAME-fold2` has 2."""
    root: str | None = None
    """Your copy of a built-in set. Its files and photos are found at any depth."""
    layout: Literal["coco", "flickr8k", "flickr30k", "nocaps", "demo"] | None = None
    """Whose published caption files to look for. `base:` brings it; by default any."""
    train_on: str | None = None
    """Makes this a test-only set, decoded by that set's models."""
    limit: Annotated[int, Field(ge=3)] | None = None
    """Keep this many images, always the same ones, with the splits in proportion."""
    language: str = "en"
    """A spaCy language code. Captions that are clearly not English need none."""
    tokenized: bool = False
    """Its texts are split at spaces and otherwise left as they are, in training and in scores."""
    skip_bad_images: bool = False
    """Leave out missing and broken images, and count them in the report."""
    window: Annotated[tuple[float, float], AfterValidator(rising)] | None = None
    """The values shown as black and as white, such as `[0, 4095]`, in photos of over 8 bits."""
    metrics: Several[MetricName] = [*DEFAULT_METRICS]
    """What its reports hold."""
    judge: str = JUDGE
    """For `clipscore`: a CLIP or SigLIP model, by its Hugging Face name or folder."""
    objects: Several[str] = []
    """For `chair`: COCO's instances files, or JSON that maps each image to its classes."""
    val2017: str = VAL2017
    """For `unseen`: a file or URL that lists the images which COCO-trained detectors never saw."""
    groups: str | None = None
    """For scores by class: a column of the caption files, or a file with `image` and `group`."""
    audit_extractor: str = "dinov2-small"
    """Whose features the audit reads. Name your model's, and nothing more is extracted."""
    shards: Annotated[int, Field(ge=1, le=1000)] = 4
    """Jobs that share the cropping and the extraction."""
    size: Count | None = None
    """About how many images there are, to size cluster jobs before a download."""
    downloads: dict[str, Download] = {}
    """Its published files, by name."""
    photo_urls: bool = False
    """Download each photo from the `coco_url` in the caption file."""
    scenes: Annotated[int, Field(ge=10, le=2000)] | None = None
    """Generate this many scenes, as `demo` does."""

    @field_validator("images")
    @classmethod
    def _folders_only(cls, images: list[str]) -> list[str]:
        """A Parquet file's photos come with its captions."""
        return [path for path in images if not path.endswith(".parquet")]

    @field_validator("folds", mode="before")
    @classmethod
    def _is_no_heading(cls, folds: object) -> object:
        if isinstance(folds, str) and not folds.isdecimal():
            raise ValueError(f"give their number, and the column as `columns: {{fold: {folds}}}`")
        return folds

    @model_validator(mode="after")
    def _has_its_fold(self) -> Self:
        if (self.fold or 0) > (self.folds or 0):
            raise ValueError(f"`fold: {self.fold}` needs at least as many `folds:`")
        return self

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not (self.images or self.captions or self.root or self.downloads or self.scenes):
            raise ValueError("give it `images:` and `captions:`, or a `root:`")
        for metric in needing("objects", self.metrics):
            if not self.objects:
                raise ValueError(f"the metric {metric} needs `objects:`")
        return self


class Crop(Section):
    fit: Literal["centre", "whole"] = "centre"
    """Cut out the middle, or squash the whole photo."""
    size: Annotated[int, Field(ge=16, le=2048)] = 224
    """The side of the square that the backbone sees."""
    resize: Count | None = None
    """The short side before a centre crop; by default `size` × 8/7."""

    @property
    def short_side(self) -> int:
        return self.resize or self.size * 8 // 7

    @property
    def name(self) -> str:
        name = f"{self.fit}-{self.size}"
        return f"{name}-{self.short_side}" if self.fit == "centre" else name

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.fit == "centre" and self.resize and self.resize < self.size:
            raise ValueError(f"resize ({self.resize}) must be at least size ({self.size})")
        return self


class Regions(Section):
    short_side: Annotated[int, Field(ge=32)] = 600
    """The photo is scaled to this short side,"""
    long_side: Annotated[int, Field(ge=32)] = 1000
    """unless its long side would pass this."""
    proposals: Count = 300
    """Boxes that a Faster R-CNN examines."""
    overlap: Share = 0.3
    """The IoU of class-wise non-maximum suppression."""
    confidence: Share = 0.2
    """Regions this confident are kept,"""
    least: Count = 10
    """but at least this many,"""
    most: Count = 100
    """and at most this many."""


class Extractor(Section):
    backbone: str | None = None
    """For a grid: `vgg19`, or a timm or transformers model by its Hugging Face name or folder."""
    detector: Literal["vg", "frcnn", "detectron2", "detr"] | None = None
    """For regions."""
    from_: Several[str] = Field([], alias="from")
    """For features that you have: files or folders."""
    weights: str | None = None
    """A file, folder, URL or Hugging Face name, in place of the published weights."""
    classes: str | None = None
    """For `vg`: a file or URL, in place of Anderson's list of class names, `objects_vocab.txt`."""
    crop: Crop | None = None
    """By default the backbone's own."""
    grid: Count | None = None
    """Pool the map to this many cells a side."""
    summary: bool = False
    """Add the class or pooled token as a last row."""
    regions: Regions = Regions()
    """The bottom-up rule."""
    try_first: bool = True
    """Stop before the long work if the detector does not see what the training captions name."""
    precision: Precision = "float32"
    """Of a backbone's arithmetic. Stores are always float16."""
    python: str | None = None
    """An interpreter from another environment, to extract with."""
    downloads: dict[str, Download] = {}
    """Published features, by name."""

    @property
    def imported(self) -> bool:
        return bool(self.from_ or self.downloads)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if [bool(self.backbone), bool(self.detector), self.imported].count(True) != 1:
            raise ValueError("give exactly one of `backbone:`, `detector:` and `from:`")
        if self.precision != "float32" and not self.backbone:
            raise ValueError("only a `backbone:` has a choice of precision")
        return self
