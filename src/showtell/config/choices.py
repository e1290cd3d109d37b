"""Choices that the command line shares with the settings. `--help` reads them without pydantic."""

from typing import Literal

JUDGE = "openai/clip-vit-base-patch32"
Precision = Literal["float32", "bfloat16"]
