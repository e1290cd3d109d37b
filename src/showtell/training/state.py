"""A run's saved state. The one before it is kept, in case this one is damaged."""

import io
import logging
import zipfile
from pathlib import Path
from typing import Any

import torch

from showtell.errors import ShowtellError
from showtell.io.files import publish, write_bytes
from showtell.io.formats import STATE
from showtell.pretrained.pickles import read_checkpoint

log = logging.getLogger(__name__)


def _earlier(path: Path) -> Path:
    return path.with_suffix(".earlier.pt")


def write_state(path: Path, state: dict[str, Any]) -> None:
    # torch's own writer hides why a write failed.
    torch.save(state | {"format": STATE.number}, buffer := io.BytesIO())
    if path.exists():
        publish(path, _earlier(path))
    write_bytes(path, buffer.getvalue())


def read_state(path: Path) -> dict[str, Any] | None:
    earlier = _earlier(path)
    if not path.exists():  # the run starts again, so an earlier state is not its own
        earlier.unlink(missing_ok=True)
        return None
    if not (state := _if_whole(path)):
        if not (state := _if_whole(earlier)):
            raise ShowtellError(
                f"{path}: the training state is damaged, and there is no whole one before it. To "
                f"start this run again, delete {path}."
            )
        log.warning("warning: %s is damaged, so the state before it is used", path)
        publish(earlier, path)
    return STATE.upgrade(state, path)


def _if_whole(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as zipped:  # torch writes checksums, but reads none
            return None if zipped.testzip() else read_checkpoint(path)
    except (MemoryError, PermissionError):
        raise
    except Exception:  # a damaged archive can raise anything
        return None
