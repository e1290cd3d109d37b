"""The one training loop. Killed at any moment, it goes on to the very same weights."""

import copy
import logging
import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from showtell.cache.attempts import note_saved_work
from showtell.errors import ShowtellError, Stopped
from showtell.hardware.kernels import for_inference, mixed_precision
from showtell.io.progress import Progress
from showtell.io.streams import prefetched
from showtell.nets.protocol import Trainable
from showtell.training import team
from showtell.training.batches import Batcher, Indices
from showtell.training.events import Events
from showtell.training.objectives import Batch, Outcome
from showtell.training.state import read_state, write_state

CHECK_STEPS = 50  # losses are read this seldom, since reading one stalls a GPU
FALL = 0.97  # of the best epoch's reward, which training should only raise
COLLAPSE = 0.25  # of the best mean reward so far

log = logging.getLogger(__name__)


class Diverged(ShowtellError):
    pass


@dataclass
class Phase:
    """All that differs between cross-entropy and self-critical training."""

    stage: str  # "xe" or "scst"
    objective: nn.Module
    batcher: Batcher
    load: Callable[[Indices], Batch]
    optimizer: torch.optim.Optimizer
    rate: Callable[[int], float]
    validate: Callable[[Trainable], tuple[dict[str, float], dict[str, str]]]  # and a few captions
    select_by: str
    epochs: int
    patience: int | None
    precision: str
    average: float
    mean_over: str = "words"  # what the loss is a mean over: a field of `Share`
    clip: float | None = None
    drop_rows: float = 0
    starts_trained: bool = False  # then the weights that it starts from are the ones to beat
    needs_total: str = ""  # the setting, if any, by which the rate depends on the number of epochs


@dataclass
class Position:
    epoch: int = 0  # finished
    step: int = 0  # of the whole run
    shown: list[float] = field(default_factory=list)  # of this epoch's steps
    best_score: float = -math.inf
    best_reward: float = 0.0
    stale: int = 0  # epochs since the score last rose
    history: list[dict[str, Any]] = field(default_factory=list)


class _Forward(nn.Module):
    """A whole forward pass as one module, since an objective may call the network many times."""

    def __init__(self, net: Trainable, objective: nn.Module) -> None:
        super().__init__()
        self.net = net
        self.objective = objective

    def forward(self, batch: Batch) -> Outcome:
        return self.objective(self.net.train(), batch)


class Trainer:
    """In a run of several processes each has one, and all keep the same weights and position."""

    def __init__(
        self,
        net: Trainable,
        phase: Phase,
        state_file: Path,
        save_seconds: float,
        events: Events | None = None,
    ) -> None:
        self.net = net
        self.phase = phase
        self.state_file = state_file
        self.save_seconds = save_seconds
        self.events = events
        self.shown_name = "reward" if phase.stage == "scst" else "loss"
        self.device = next(net.parameters()).device
        self.averaged = copy.deepcopy(net) if phase.average else net
        self.forward = team.averaging_gradients(_Forward(net, phase.objective))
        self.best: dict[str, Tensor] = {}
        self.at = Position()
        self.unread: list[Tensor] = []  # [loss, shown] of the latest steps
        self.saved = time.monotonic()
        self.told_to_stop = False

    def run(self) -> None:
        """Train to the end. `best` then holds the weights that scored best on validation."""
        state = read_state(self.state_file)
        if state:
            self._restore(state)
        first_new_step = self.at.step + 1 if state else 0
        with self.events.writing_from(first_new_step) if self.events else nullcontext():
            if self.phase.starts_trained and not state:
                self._validate()
            with self._saving_on_sigterm():
                self._train_epochs()
        self._warn_if_nothing_was_gained()

    def _train_epochs(self) -> None:
        phase = self.phase
        patience = phase.patience or math.inf
        left = phase.epochs * len(phase.batcher) - self.at.step
        progress = Progress(phase.stage, left, "steps", at_most=patience < phase.epochs)
        # On a CPU the cores are busy with the network, and one reader keeps up with it.
        readers = torch.get_num_threads() if self.device.type == "cuda" else 1
        while self.at.epoch < phase.epochs and self.at.stale < patience:
            batches = phase.batcher.epoch(self.at.epoch)[len(self.at.shown) :]
            for batch in prefetched(phase.load, batches, threads=readers):
                self.step(batch)
                progress.advance()
                if self.at.step % CHECK_STEPS == 0:
                    self._read_losses()
                    self._check_reward()
                is_due = time.monotonic() - self.saved > self.save_seconds
                if team.any_says(is_due or self.told_to_stop):
                    self._save()
            self._read_losses()
            self.at.epoch += 1
            self._validate()
            self._save()

    def _warn_if_nothing_was_gained(self) -> None:
        first, *later = self.at.history
        scores = [epoch[self.phase.select_by] for epoch in later]
        if first["epoch"] == 0 and all(score < self.at.best_score for score in scores):
            text = "warning: no %s epoch beat the weights that it began with; they stay"
            log.warning(text, self.phase.stage)

    def step(self, batch: Batch) -> None:
        phase = self.phase
        self.at.step += 1
        for group in phase.optimizer.param_groups:
            group["lr"] = phase.rate(self.at.step)
        if team.size() > 1:
            team.seed_step(phase.batcher.seed, self.at.step)
        if phase.drop_rows:
            batch = batch._replace(images=batch.images.drop_rows(phase.drop_rows, batch.last_rows))
        with mixed_precision(self.device, phase.precision):
            loss, shown = self.forward(batch)
        if team.size() > 1:
            loss, shown = self._as_part_of_the_step(loss, shown, batch)
        loss.backward()
        if phase.clip:
            nn.utils.clip_grad_norm_(self.net.parameters(), phase.clip, foreach=True)
        phase.optimizer.step()
        phase.optimizer.zero_grad()
        if phase.average:
            self._update_average()
        self.unread.append(torch.stack([loss.detach(), shown.to(loss, non_blocking=True)]))

    def _as_part_of_the_step(self, loss: Tensor, shown: Tensor, batch: Batch) -> Outcome:
        """Weigh a process's means by its share, so that the gradient is the whole step's."""
        share = batch.share
        for mean in self.phase.objective.buffers():  # hard attention's baseline
            team.add_up(mean.mul_(share.captions))
        # Gradients are averaged over the processes, and the figures are added up.
        loss_weight = team.size() * getattr(share, self.phase.mean_over)
        shown_weight = share.images if self.phase.stage == "scst" else share.words
        return Outcome(loss * loss_weight, shown * shown_weight)

    def _update_average(self) -> None:
        # torch's AveragedModel has a fixed decay. Ours starts low, to forget the first weights.
        decay = min(self.phase.average, self.at.step / (self.at.step + 9))
        update = get_ema_multi_avg_fn(decay)
        update(list(self.averaged.parameters()), list(self.net.parameters()), self.at.step)
        for kept, new in zip(self.averaged.buffers(), self.net.buffers(), strict=True):
            kept.copy_(new.detach())  # a user's network may keep running statistics

    def _read_losses(self) -> None:
        values = team.add_up(torch.stack(self.unread)).tolist() if self.unread else []
        steps = dict(enumerate(values, self.at.step - len(values) + 1))
        if self.events:
            figures = {
                step: {f"train/{self.shown_name}": shown, "train/rate": self.phase.rate(step)}
                for step, (_, shown) in steps.items()
            }
            self.events.figures(figures)
        for step, (loss, shown) in steps.items():
            if not math.isfinite(loss):
                raise Diverged(f"the loss became {loss} at step {step}")
            self.at.shown.append(shown)
        self.unread.clear()

    def _check_reward(self) -> None:
        if self.phase.stage == "scst" and len(self.at.shown) >= CHECK_STEPS:
            reward = sum(self.at.shown[-CHECK_STEPS:]) / CHECK_STEPS
            self.at.best_reward = max(self.at.best_reward, reward)
            if reward < COLLAPSE * self.at.best_reward:
                fall = f"from {self.at.best_reward:.3f} to {reward:.3f}"
                raise Diverged(f"the reward collapsed {fall} at step {self.at.step}")

    def _validate(self) -> None:
        at = self.at
        phase = self.phase
        if not all(p.isfinite().all() for p in self.averaged.parameters()):
            raise Diverged(f"the weights became NaN at step {at.step}")
        scores, examples = phase.validate(for_inference(copy.deepcopy(self.averaged), self.device))
        if self.events:
            self.events.figures({at.step: {f"validation/{k}": v for k, v in scores.items()}})
            self.events.captions(at.step, examples)
        if at.shown:
            scores[self.shown_name] = sum(at.shown) / len(at.shown)
        highest = max((epoch.get("reward", 0) for epoch in at.history), default=0)
        if scores.get("reward", highest) < FALL * highest:
            text = (
                "warning: the training reward fell from %.3f to %.3f: it diverges. "
                "Lower scst.rate, or set scst.temperature to 0.5"
            )
            log.warning(text, highest, scores["reward"])
        score = scores[phase.select_by]
        at.stale = 0 if score > at.best_score else at.stale + 1
        if score >= at.best_score:  # a tiny validation set may score 0 throughout
            at.best_score = score
            self.best = {k: v.to("cpu", copy=True) for k, v in self.averaged.state_dict().items()}
        at.history.append({"stage": phase.stage, "epoch": at.epoch, "step": at.step, **scores})
        at.shown = []
        figures = ", ".join(f"{name} {value:.3f}" for name, value in scores.items())
        log.info("%s epoch %d of %d: %s", phase.stage, at.epoch, phase.epochs, figures)

    def _parts(self) -> dict[str, Any]:
        parts = {
            "net": self.net,
            "optimizer": self.phase.optimizer,
            "objective": self.phase.objective,
        }
        if self.phase.average:
            parts["averaged"] = self.averaged
        return parts

    def _save(self) -> None:
        self._read_losses()
        cuda = torch.cuda.get_rng_state(self.device) if self.device.type == "cuda" else None
        state = {name: part.state_dict() for name, part in self._parts().items()} | {
            "position": asdict(self.at),
            "best": self.best,
            "random": {"cpu": torch.get_rng_state(), "cuda": cuda},
        }
        if team.leads():
            write_state(self.state_file, state)
            note_saved_work()
        self.saved = time.monotonic()
        if team.any_says(self.told_to_stop):
            raise Stopped(f"told to stop; step {self.at.step} is saved, and a rerun goes on.")

    def _restore(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.at = Position(**state["position"])
        self.best = state["best"]
        torch.set_rng_state(state["random"]["cpu"])
        if self.device.type == "cuda" and state["random"]["cuda"] is not None:
            torch.cuda.set_rng_state(state["random"]["cuda"], self.device)
        log.info("going on from step %d, in epoch %d", self.at.step, self.at.epoch + 1)

    @contextmanager
    def _saving_on_sigterm(self) -> Iterator[None]:
        before = signal.signal(signal.SIGTERM, lambda *_: setattr(self, "told_to_stop", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, before)
