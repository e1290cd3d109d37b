"""Training runs live in folders named after all that they read, out of Snakemake's reach."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from showtell.checkpoints import serialize
from showtell.devices import claim_device
from showtell.errors import ShowtellError
from showtell.files import digest, locked, read_json, remove, write_json
from showtell.folder import ModelFolder
from showtell.nets.build import Net
from showtell.training.loop import Course, Diverged, Trainer

log = logging.getLogger(__name__)


def train_once(
    shelf: Path,
    inputs: dict[str, Any],
    begin: Callable[[torch.device], tuple[Net, Course, ModelFolder]],
    device: str,
    save_seconds: float,
) -> ModelFolder:
    """The model that these inputs give: found finished, resumed, or trained from the start."""
    run = shelf / digest(inputs)
    model, state, verdict = run / "model", run / "state.pt", run / "diverged.json"
    with locked(run), claim_device(device) as claimed:
        if model.exists():
            log.info("%s is this very run, finished; delete it to train again", run)
            return ModelFolder.open(model)
        if verdict.exists():  # a cluster resubmits every failed job
            raise ShowtellError(f"{read_json(verdict)} To try again as it is, delete {verdict}.")
        log.info("training in %s", run)
        if not state.exists():
            _say_why_afresh(shelf, run, inputs)
        write_json(run / "inputs.json", inputs, indent=1)
        net, course, folder = begin(claimed)
        trainer = Trainer(net, course, state, save_seconds)
        try:
            trainer.run()
        except Diverged as error:
            kept = "No epoch had finished."
            if trainer.best:
                folder.save(run / "best", serialize(trainer.best))
                kept = f"The best weights so far are the model folder {run / 'best'}."
            key = "scst" if course.stage == "scst" else "train"
            write_json(verdict, message := f"training stopped: {error}. {kept} Lower {key}.rate.")
            raise ShowtellError(message) from None
        folder.history = [*folder.history, *trainer.at.history]
        folder.save(model, serialize(trainer.best))
        remove(state)
        return ModelFolder.open(model)


def _say_why_afresh(shelf: Path, run: Path, inputs: dict[str, Any]) -> None:
    others = {
        path.parent: list(_differences(read_json(path), inputs))
        for path in sorted(shelf.glob("*/inputs.json"))
        if path.parent != run
    }
    if others:
        nearest = min(others, key=lambda other: len(others[other]))
        changes = ", ".join(others[nearest][:6])
        log.info("starting afresh: the nearest saved run, %s, differs in %s", nearest, changes)


def _differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from _differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new:
        yield path
