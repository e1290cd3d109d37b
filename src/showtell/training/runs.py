"""Training runs live in folders named after all that they read."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from showtell.cache.attempts import note_saved_work
from showtell.cache.paths import EVENTS
from showtell.cache.work import Work
from showtell.errors import ShowtellError, some
from showtell.hardware.devices import claim_device, claim_devices
from showtell.io import migrations
from showtell.io.files import DRAFTS, digest, publish, read_json, remove, write_json
from showtell.io.locks import locked
from showtell.io.progress import Progress
from showtell.model_folder.folder import Card, ModelFolder
from showtell.model_folder.trained_on import TrainedOn
from showtell.model_folder.weights import serialize
from showtell.nets.protocol import Trainable
from showtell.training import team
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
    again: Callable[[], "Run"]  # makes it in another process, to which `begin` cannot be sent
    card: Card  # as the settings have it today
    trained_on: TrainedOn
    fine_tuning: bool
    unread: Collection[str] = ()  # dotted keys of `inputs` that have no effect

    @property
    def folder(self) -> Path:
        return self.parent / digest(self.inputs)


@dataclass
class _Attempt:
    """One job's go at a run. A forced one sees no file from before."""

    folder: Path
    forced: float
    save_seconds: float

    @property
    def state(self) -> Path:
        return self._file("state", "pt")

    @property
    def diverged(self) -> Path:
        return self._file("diverged", "json")

    def _file(self, name: str, ending: str) -> Path:
        tag = f"-{self.forced}" if self.forced else ""
        return self.folder / f"{name}{tag}.{ending}"


def train_once(
    work: Work, run: Run, device: str, save_seconds: float, processes: int = 1
) -> ModelFolder:
    """The model that a run gives: found finished, resumed, or trained from the start."""
    folder = work.use(run.folder)
    model = folder / "model"
    attempt = _Attempt(folder, work.forced, save_seconds)
    with locked(folder):
        if not work.forced:
            migrations.adopt_run(folder, run.inputs, run.unread)
            if model.exists() and _is_whole(model):
                log.info("%s is this very run, finished; force the rule to train again", folder)
                return ModelFolder.open(model)
        if (diverged := attempt.diverged).exists():
            raise ShowtellError(f"{read_json(diverged)} To try again as it is, delete {diverged}.")
        log.info("%s: training in %s", run.name, folder)
        write_json(folder / "inputs.json", run.inputs, indent=1)
        if processes == 1:
            with claim_device(device) as claimed:
                _train(run, attempt, claimed)
        else:
            with claim_devices(device, processes) as devices:
                _train_in_processes(run, attempt, devices)
        return ModelFolder.open(model)


def _train(run: Run, attempt: _Attempt, device: torch.device) -> None:
    """Leave the trained model in the run's folder. Each process of a run calls this."""
    folder = attempt.folder
    state = attempt.state
    net, phase, untrained = run.begin(device)
    events = None
    if team.leads():
        if not (state.exists() or attempt.forced or _extends_another(folder, phase, state)):
            _say_what_changed(run)
        (folder / f"for-{run.name}").touch()
        dataset = run.parent.parent.name
        events = Events(EVENTS / f"{dataset}_{run.name}" / f"{phase.stage}-{folder.name[:8]}")
    team.wait_for_all()  # the state may just have been taken over
    trainer = Trainer(net, phase, state, attempt.save_seconds, events)
    try:
        trainer.run()
    except Diverged as error:
        kept = "No epoch had finished."
        if trainer.best:
            kept = f"The best weights so far are the model folder {folder / 'best'}."
        message = f"training stopped: {error}. {kept} Lower {SECTIONS[phase.stage]}.rate."
        if team.leads():
            if trainer.best:
                untrained.save(folder / "best", serialize(trainer.best))
            write_json(attempt.diverged, message)
        team.wait_for_all()  # the first to fail ends the others
        raise ShowtellError(message) from None
    if not team.leads():
        return
    untrained.history = [*untrained.history, *trainer.at.history]
    untrained.save(folder / "model", serialize(trainer.best))
    if not phase.needs_total:
        publish(state, folder / FINISHED)
    for path in [*folder.glob("state*.pt"), *folder.glob(DRAFTS)]:
        remove(path)


def _train_in_processes(run: Run, attempt: _Attempt, devices: list[str]) -> None:
    from showtell.training.workers import run_in_processes  # torch's launcher is slow to load

    def last_saved() -> int | None:
        with suppress(FileNotFoundError):
            return attempt.state.stat().st_mtime_ns
        return None

    def watch() -> None:
        if last_saved() != saved_before:
            note_saved_work()

    saved_before = last_saved()
    log.info("%d processes share each step: %s", len(devices), ", ".join(devices))
    work = partial(_train_as_worker, run.again, attempt)
    steps, seconds = run_in_processes(work, devices, watch)
    Progress.all_items += steps
    Progress.all_seconds += seconds


def _train_as_worker(
    again: Callable[[], Run], attempt: _Attempt, device: torch.device
) -> tuple[int, float]:
    """Returns the steps that it took and their seconds, from which a rehearsal estimates."""
    logging.disable()  # the job has given these warnings already
    run = again()
    logging.disable(logging.NOTSET)
    if run.folder != attempt.folder:
        raise ShowtellError(f"what {run.name} is trained on changed as it started. Run again.")
    _train(run, attempt, device)
    return Progress.all_items, Progress.all_seconds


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
