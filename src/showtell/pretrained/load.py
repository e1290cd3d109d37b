"""Filling architectures with weights, completely or not at all."""

from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from showtell.errors import ShowtellError, some
from showtell.pretrained.pickles import read_checkpoint


def read_weights(path: Path) -> dict[str, Tensor]:
    if path.suffix != ".safetensors":
        weights = read_checkpoint(path)
        return weights.get("model", weights) if isinstance(weights, dict) else {}
    try:
        return safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise ShowtellError(f"{path}: damaged ({error}). Get or build it again.") from None


def fill(module: Any, weights: dict[str, Tensor], path: Path, what: str) -> None:
    try:
        missing = module.load_state_dict(weights, strict=False).missing_keys
    except RuntimeError as error:
        raise ShowtellError(f"{path}: not weights for {what}: {error}") from None
    _refuse_gaps(missing, path, what)


def _refuse_gaps(missing: list[str], path: Path, what: str) -> None:
    if missing:
        raise ShowtellError(f"{path}: not weights for {what}: it lacks {some(missing, 3)}.")


def from_transformers(kind: str, folder: Path, unused: str = "pooler.") -> Any:
    """A transformers model, of which only the `unused` part may be absent from the weights."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model, report = getattr(transformers, kind).from_pretrained(
            folder, output_loading_info=True, dtype="float32", trust_remote_code=False
        )
    except (ValueError, RuntimeError, safetensors.SafetensorError) as error:
        raise ShowtellError(f"{folder}: transformers cannot load it: {error}") from None
    absent = sorted(report["missing_keys"])
    _refuse_gaps([key for key in absent if not key.startswith(unused)], folder, kind)
    if absent:
        setattr(model, unused.rstrip("."), None)  # so that its random weights cannot be used
    return model.eval()
