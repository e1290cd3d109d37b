"""Other people's pickles and checkpoints, read so that no code in them can run."""

import pickle
import re
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from showtell.errors import ShowtellError


class Inert:
    """Stands in for a class whose behaviour is not needed, and keeps its stored attributes."""

    def __init__(self, *args: object) -> None:
        self.state: Any = None

    def __setstate__(self, state: object) -> None:
        self.state = state


# NumPy 2 moved these functions, and files of both ages are about.
NUMPY = {
    f"numpy.{core}.multiarray.{name}": getattr(np._core.multiarray, name)  # type: ignore[attr-defined]
    for core in ("core", "_core")
    for name in ("_reconstruct", "scalar")
} | {"numpy.ndarray": np.ndarray, "numpy.dtype": np.dtype}
ARRAYS = NUMPY | {"collections.OrderedDict": OrderedDict, "_codecs.encode": str.encode}


def _refusal(path: Path, cause: object) -> ShowtellError:
    return ShowtellError(
        f"{path}: refused, and nothing in it was run: {cause}. "
        "Use a complete file that holds only weights or words."
    )


def read_pickle(path: Path, allowed: Mapping[str, Any]) -> Any:
    class AllowList(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if f"{module}.{name}" not in allowed:
                raise pickle.UnpicklingError(f"it asks for {module}.{name}")
            return allowed[f"{module}.{name}"]

    with path.open("rb") as file:
        try:
            return AllowList(file, encoding="latin1").load()
        except Exception as error:  # a damaged pickle can raise anything
            raise _refusal(path, error) from None


def is_checkpoint(path: Path) -> bool:
    """`torch.save` writes a zip file. Before torch 1.6, it wrote pickles behind a magic number."""
    magic = torch.serialization.MAGIC_NUMBER.to_bytes(10, "little")
    with path.open("rb") as file:
        start = file.read(32)
    return start.startswith(b"PK") or magic in start


def read_checkpoint(path: Path) -> Any:
    """A `torch.save` file of tensors, plain values and NumPy numbers."""
    dtypes = [type(np.dtype(code)) for code in "?bBhHiIlLefd"]
    with (
        path.open("rb") as file,
        torch.serialization.safe_globals([*((v, k) for k, v in NUMPY.items()), *dtypes]),
    ):
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # as above
            asked = re.search(r"GLOBAL (\S+)", str(error))
            cause = f"it asks for {asked[1]}" if asked else "it is damaged or not a checkpoint"
            raise _refusal(path, cause) from None
