"""Image captioning with Show, Attend and Tell and the Meshed-Memory Transformer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from showtell.errors import ShowtellError

if TYPE_CHECKING:
    from showtell.captioner import Caption, Captioner

__version__ = "0.3.0"
__all__ = ["Caption", "Captioner", "ShowtellError"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `--help` and the Snakefile do not wait for torch.
    if name == "SNAKEFILE":  # for `include:` or `module` in a user's Snakefile
        return str(import_module("showtell.io.files").project_folder() / "Snakefile")
    if name in __all__:
        return getattr(import_module("showtell.captioner"), name)
    raise AttributeError(f"module 'showtell' has no attribute {name!r}")
