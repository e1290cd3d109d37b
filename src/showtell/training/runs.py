"""Training runs live in folders named after all that they read."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from showtell.cache.paths import EVENTS
from showtell.cache.records import Work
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

log = logging.getLogger(__name__)


def train_once(
    work: Work,
    runs: Path,
    name: str,
    fine_tuning: bool,
    inputs: dict[str, Any],
    begin: Callable[[torch.device], tuple[Trainable, Phase, ModelFolder]],
    device: str,
    save_seconds: float,
) -> ModelFolder:
    """The model that these inputs give: found finished, resumed, or trained from the start."""
    run, tag = work.use(runs / digest(inputs)), f"-{work.forced}" * bool(work.forced)
    model, state, stopped = run / "model", run / f"state{tag}.pt", run / f"diverged{tag}.json"
    with locked(run), claim_device(device) as claimed:
        if not work.forced:
            migrations.adopt_run(run, inputs)
        if model.exists() and not work.forced and _is_whole(model):
            log.info("%s is this very run, finished; force the rule to train again", run)
            return ModelFolder.open(model)
        if stopped.exists():
            raise ShowtellError(f"{read_json(stopped)} To try again as it is, delete {stopped}.")
        log.info("%s: training in %s", name, run)
        write_json(run / "inputs.json", inputs, indent=1)
        net, phase, folder = begin(claimed)
        if not (state.exists() or work.forced or _extends_another(run, phase, state)):
            _say_what_changed(run, name, fine_tuning)
        (run / f"for-{name}").touch()
        events = Events(EVENTS / f"{runs.parent.name}_{name}" / f"{phase.stage}-{run.name[:8]}")
        trainer = Trainer(net, phase, state, save_seconds, events)
        try:
            trainer.run()
        except Diverged as error:
            kept = "No epoch had finished."
            if trainer.best:
                folder.save(run / "best", serialize(trainer.best))
                kept = f"The best weights so far are the model folder {run / 'best'}."
            key = "scst" if phase.stage == "scst" else "train"
            write_json(stopped, message := f"training stopped: {error}. {kept} Lower {key}.rate.")
            raise ShowtellError(message) from None
        folder.history = [*folder.history, *trainer.at.history]
        folder.save(model, serialize(trainer.best))
        if not phase.needs_total:
            publish(state, run / FINISHED)
        for path in [*run.glob("state*.pt"), *run.glob(DRAFTS)]:
            remove(path)
        return ModelFolder.open(model)


def _extends_another(run: Path, phase: Phase, state: Path) -> bool:
    """Take over the last state of the longest finished run that only had fewer epochs."""
    section, inputs = "scst" if phase.stage == "scst" else "train", read_json(run / "inputs.json")
    shorter: dict[int, Path] = {}
    for history in run.parent.glob("*/model/history.json"):
        if (file := history.parents[1] / "inputs.json").exists():
            epochs = read_json(history)[-1]["epoch"]
            if [*_differences(read_json(file), inputs)] == [f"{section}.epochs"]:
                shorter |= {epochs: file.parent} if epochs <= phase.epochs else {}
    if not shorter:
        return False
    kept = [epochs for epochs, other in shorter.items() if (other / FINISHED).exists()]
    if phase.needs_total or not kept:
        why = f"under `{phase.needs_total}` every step's rate depends on the number of epochs"
        why = why if phase.needs_total else "its last state was not kept"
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


def _say_what_changed(run: Path, name: str, fine_tuning: bool) -> None:
    """Since the latest run for a model of this name."""
    marks = [mark for mark in run.parent.glob(f"*/for-{name}") if mark.parent != run]
    if marks:
        last = max(marks, key=lambda mark: mark.stat().st_mtime_ns).parent
        changes = [*_differences(*(read_json(one / "inputs.json") for one in (last, run)))]
        start = "fine-tuning again" if fine_tuning else "starting afresh"
        log.info("%s: %s's last run, %s, differs in %s", start, name, last, some(changes, 6))


def _differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from _differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new:
        yield path
