"""Opening a trained model, for the commands that caption with one."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from showtell.config.catalog import Catalog
from showtell.config.network_file import load_class
from showtell.hardware.machine import MOVED, collector_paused, move_to
from showtell.model_folder.folder import ModelFolder

if TYPE_CHECKING:
    from showtell.decoding.photos import PhotoCaptioner


def open_folder(model: Path, network: list[str]) -> ModelFolder:
    """Quick, so that a wrong path is told before torch loads."""
    folder = ModelFolder.open(model)
    _move_to_its_environment(folder)
    folder.classes = [*map(load_class, network)]
    return folder


def load_captioner(folder: ModelFolder, device: str, precision: str) -> "PhotoCaptioner":
    if "OMP_WAIT_POLICY" not in os.environ:  # else torch's threads spin while OpenVINO's work
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    with collector_paused(for_good=True):
        from showtell.decoding.photos import PhotoCaptioner
        from showtell.hardware.devices import pick_device
    return PhotoCaptioner(folder, pick_device(device), precision)


def _move_to_its_environment(folder: ModelFolder) -> None:
    identities = [folder.card.detector, *(network.card.extractor for network in folder.networks())]
    needed = any(used.settings.get("detector") == "detectron2" for used in identities)
    if needed and MOVED not in os.environ and not find_spec("detectron2"):
        python = Catalog.here({}).extractor("detectron2").python
        if python and Path(python).exists():
            move_to(python)
