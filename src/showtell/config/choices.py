"""Choices that the command line shares with the settings. `--help` reads them without pydantic."""

from typing import Literal

Metric = Literal["bleu", "meteor", "rouge", "cider", "spice"]
Precision = Literal["float32", "bfloat16"]
