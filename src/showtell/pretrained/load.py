"""Filling architectures with weights, completely or not at all."""

from collections.abc import Container
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from showtell.errors import ShowtellError, some
from showtell.io.files import read_json
from showtell.pretrained.hub import has_tokenizer
from showtell.pretrained.pickles import ARRAYS, is_checkpoint, read_checkpoint, read_pickle


def read_weights(path: Path) -> dict[str, Tensor]:
    """From safetensors, `torch.save` or detectron2's pickle of arrays, which may be a .bin too."""
    if path.suffix != ".safetensors":
        stored = read_checkpoint(path) if is_checkpoint(path) else read_pickle(path, ARRAYS)
        return _tensors_in(stored)
    try:
        return safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise ShowtellError(f"{path}: damaged ({error}). Get or build it again.") from None


def _tensors_in(stored: object) -> dict[str, Tensor]:
    weights = stored.get("model", stored) if isinstance(stored, dict) else None
    if not isinstance(weights, dict):
        return {}
    tensors = {}
    for name, value in weights.items():
        if isinstance(value, Tensor):
            tensors[str(name)] = value
        elif isinstance(value, np.ndarray) and value.dtype in ("f2", "f4", "f8", "i8"):
            tensors[str(name)] = torch.tensor(value)
    return tensors


def fill(module: Any, weights: dict[str, Tensor], path: Path, what: str) -> None:
    try:
        missing = module.load_state_dict(weights, strict=False).missing_keys
    except RuntimeError as error:
        raise ShowtellError(f"{path}: not weights for {what}: {error}") from None
    _refuse_gaps(missing, path, what)


def _refuse_gaps(missing: list[str], path: Path, what: str) -> None:
    if missing:
        raise ShowtellError(f"{path}: not weights for {what}: it lacks {some(missing, 3)}.")


def from_transformers(
    kind: str, folder: Path, unused: str = "pooler.", dtype: str = "float32"
) -> Any:
    """A transformers model, of which only the `unused` part may be absent from the weights."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model, report = getattr(transformers, kind).from_pretrained(
            folder, output_loading_info=True, dtype=dtype, trust_remote_code=False
        )
    except (ValueError, RuntimeError, safetensors.SafetensorError) as error:
        raise ShowtellError(f"{folder}: transformers cannot load it: {error}") from None
    absent = sorted(report["missing_keys"])
    _refuse_gaps([key for key in absent if not key.startswith(unused)], folder, kind)
    if absent:
        setattr(model, unused.rstrip("."), None)  # so that its random weights cannot be used
    return model.eval()


def processor_of(folder: Path, kinds: Container[str], wanted: str) -> Any:
    """A model's processor of photos and texts. Refuses a model that is of none of these kinds."""
    import transformers

    transformers.logging.set_verbosity_error()
    config = folder / "config.json"
    if (kind := config.is_file() and read_json(config).get("model_type")) not in kinds:
        found = f"a {kind} model" if kind else "no transformers model"
        raise ShowtellError(f"{folder}: this is {found}, not {wanted}. Name another.")
    try:
        processor = _processor(folder, str(kind))
    except (OSError, ValueError, TypeError, ImportError) as error:
        raise ShowtellError(f"{folder}: transformers cannot load its processor: {error}") from None
    if not (has_tokenizer(folder) and hasattr(processor, "image_processor")):
        raise ShowtellError(f"{folder}: it lacks a tokenizer or a processor. Save both beside it.")
    return processor


def _processor(folder: Path, kind: str) -> Any:
    from transformers import AutoImageProcessor, AutoProcessor, AutoTokenizer, GitProcessor

    if kind != "vision-encoder-decoder":
        return AutoProcessor.from_pretrained(folder, trust_remote_code=False)
    # This kind has no processor class. GIT's does nothing but join the two parts.
    return GitProcessor(
        AutoImageProcessor.from_pretrained(folder, trust_remote_code=False),
        AutoTokenizer.from_pretrained(folder, trust_remote_code=False),
    )
