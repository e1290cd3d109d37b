"""Training runs live in folders named after all that they read."""

import logging
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from showtell.cache.paths import EVENTS
from showtell.cache.work import Work
from showtell.errors import ShowtellError, some
from showtell.hardware.devices import claim_device
from showtell.io import migrations
from showtell.io.files import DRAFTS, digest, publish, read_json, remove, write_json
from showtell.io.locks import locked
from showtell.model_folder.folder import ModelFolder
from showtell.model_folder.weights import serialize
from showtell.nets.protocol import Trainable
from showtell.training.events import Events
from showtell.training.loop import Diverged, Phase, Trainer

FINISHED = "finished.pt"  # a run's last state, which one of more epochs can go on from
SECTIONS = {"xe": "train", "scst": "scst"}  # each stage's settings

log = logging.getLogger(__name__)


@dataclass
class Run:
    """One stage of one model's training."""

    parent: Path  # holds the runs of this data set and stage
    name: str  # of the model
    inputs: dict[str, Any]  # all that the result depends on
    begin: Callable[[torch.device], tuple[Trainable, Phase, ModelFolder]]
    fine_tuning: bool
    unread: Collection[str] = ()  # dotted keys of `inputs` that have no effect

    @property
    def folder(self) -> Path:
        return self.parent / digest(self.inputs)


def train_once(work: Work, run: Run, device: str, save_seconds: float) -> ModelFolder:
    """The model that a run gives: found finished, resumed, or trained from the start."""
    folder = work.use(run.folder)
    model = folder / "model"
    tag = f"-{work.forced}" if work.forced else ""  # a forced run sees nothing from before
    state = folder / f"state{tag}.pt"
    diverged = folder / f"diverged{tag}.json"
    with locked(folder), claim_device(device) as claimed:
        if not work.forced:
            migrations.adopt_run(folder, run.inputs, run.unread)
            if model.exists() and _is_whole(model):
                log.info("%s is this very run, finished; force the rule to train again", folder)
                return ModelFolder.open(model)
        if diverged.exists():
            raise ShowtellError(f"{read_json(diverged)} To try again as it is, delete {diverged}.")
        log.info("%s: training in %s", run.name, folder)
        write_json(folder / "inputs.json", run.inputs, indent=1)
        net, phase, untrained = run.begin(claimed)
        if not (state.exists() or work.forced or _extends_another(folder, phase, state)):
            _say_what_changed(run)
        (folder / f"for-{run.name}").touch()
        dataset = run.parent.parent.name
        events = Events(EVENTS / f"{dataset}_{run.name}" / f"{phase.stage}-{folder.name[:8]}")
        trainer = Trainer(net, phase, state, save_seconds, events)
        try:
            trainer.run()
        except Diverged as error:
            kept = "No epoch had finished."
            if trainer.best:
                untrained.save(folder / "best", serialize(trainer.best))
                kept = f"The best weights so far are the model folder {folder / 'best'}."
            message = f"training stopped: {error}. {kept} Lower {SECTIONS[phase.stage]}.rate."
            write_json(diverged, message)
            raise ShowtellError(message) from None
        untrained.history = [*untrained.history, *trainer.at.history]
        untrained.save(model, serialize(trainer.best))
        if not phase.needs_total:
            publish(state, folder / FINISHED)
        for path in [*folder.glob("state*.pt"), *folder.glob(DRAFTS)]:
            remove(path)
        return ModelFolder.open(model)


def _extends_another(folder: Path, phase: Phase, state: Path) -> bool:
    """Take over the last state of the longest finished run that only had fewer epochs."""
    inputs = read_json(folder / "inputs.json")
    shorter: dict[int, Path] = {}  # by their epochs
    for history in folder.parent.glob("*/model/history.json"):
        other = history.parents[1]
        if not (other / "inputs.json").exists():
            continue
        epochs = read_json(history)[-1]["epoch"]
        differences = list(_differences(read_json(other / "inputs.json"), inputs))
        if differences == [f"{SECTIONS[phase.stage]}.epochs"] and epochs <= phase.epochs:
            shorter[epochs] = other
    if not shorter:
        return False
    kept = [epochs for epochs, other in shorter.items() if (other / FINISHED).exists()]
    if phase.needs_total or not kept:
        why = "its last state was not kept"
        if phase.needs_total:
            why = f"under `{phase.needs_total}` every step's rate depends on the number of epochs"
        log.info("the finished run of %d epochs cannot go on: %s", max(shorter), why)
        return False
    log.info("the finished run of %d epochs, %s, is taken further", max(kept), shorter[max(kept)])
    publish(shorter[max(kept)] / FINISHED, state)
    return True


def _is_whole(model: Path) -> bool:
    try:
        return bool(ModelFolder.open(model).weights_digest())
    except ShowtellError as error:
        log.warning("warning: training again, because of %s", str(error).partition(". ")[0])
        return False


def _say_what_changed(run: Run) -> None:
    """Name the inputs that differ from those of the latest run for a model of this name."""
    marks = [mark for mark in run.parent.glob(f"*/for-{run.name}") if mark.parent != run.folder]
    if not marks:
        return
    last = max(marks, key=lambda mark: mark.stat().st_mtime_ns).parent
    changes = _differences(read_json(last / "inputs.json"), read_json(run.folder / "inputs.json"))
    start = "fine-tuning again" if run.fine_tuning else "starting afresh"
    log.info("%s: %s's last run, %s, differs in %s", start, run.name, last, some(changes, 6))


def _differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from _differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new:
        yield path
