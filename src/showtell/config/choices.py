"""Choices that the command line shares with the settings. `--help` reads them without pydantic."""

from typing import Literal

from showtell.config.metrics import METRICS, needing

WITHOUT_REFERENCES = METRICS.keys() - needing("references")
ENGLISH_ONLY = {name for name, metric in METRICS.items() if metric.english_only}
JUDGE = "openai/clip-vit-base-patch32"
Precision = Literal["float32", "bfloat16"]
