"""Choices that the command line shares with the settings. `--help` reads them without pydantic."""

from typing import Literal

Metric = Literal["bleu", "meteor", "rouge", "cider", "spice", "clipscore", "chair"]
DEFAULT_METRICS: tuple[Metric, ...] = ("bleu", "meteor", "rouge", "cider", "spice")
WITHOUT_REFERENCES = {"clipscore", "chair"}
ENGLISH_ONLY = {"meteor", "spice", "chair"}
JUDGE = "openai/clip-vit-base-patch32"
Precision = Literal["float32", "bfloat16"]
