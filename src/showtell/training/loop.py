"""The one training loop. Killed at any moment, it goes on to the very same weights."""

import copy
import io
import logging
import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from showtell.compute import for_inference, mixed_precision
from showtell.errors import ShowtellError
from showtell.files import FORMAT, check_format, write_bytes
from showtell.nets.build import Net
from showtell.pickles import read_checkpoint
from showtell.progress import Progress
from showtell.streams import prefetched
from showtell.training.corpus import Batcher, Plan
from showtell.training.objectives import Batch

CHECK_STEPS = 50  # losses are read this seldom, since reading one stalls a GPU
COLLAPSE = 0.25  # of the best mean reward so far

log = logging.getLogger(__name__)


class Diverged(ShowtellError):
    pass


@dataclass
class Course:
    """All that differs between cross-entropy and self-critical training."""

    stage: str  # "xe" or "scst"
    objective: nn.Module
    batcher: Batcher
    load: Callable[[Plan], Batch]
    optimizer: torch.optim.Optimizer
    rate: Callable[[int], float]
    validate: Callable[[Net], dict[str, float]]
    select_by: str
    epochs: int
    patience: int | None
    precision: str
    average: float
    clip: float | None = None


@dataclass
class Position:
    epoch: int = 0  # finished
    step: int = 0  # of the whole run
    shown: list[float] = field(default_factory=list)  # of this epoch's steps
    best_score: float = -math.inf
    best_reward: float = 0.0
    stale: int = 0  # epochs since the score last rose
    history: list[dict[str, Any]] = field(default_factory=list)


class Trainer:
    def __init__(self, net: Net, course: Course, state_file: Path, save_seconds: float) -> None:
        self.net, self.course, self.state_file = net, course, state_file
        self.save_seconds = save_seconds
        self.device = next(net.parameters()).device
        self.averaged = copy.deepcopy(net) if course.average else net
        self.best: dict[str, Tensor] = {}
        self.at = Position()
        self.unread: list[Tensor] = []  # [loss, shown] of the latest steps
        self.saved = time.monotonic()
        self.told_to_stop = False

    def run(self) -> None:
        """Train to the end. `best` then holds the weights that scored best on validation."""
        course = self.course
        if self.state_file.exists():
            self._restore()
        elif course.stage == "scst":
            self._validate()  # the weights that it starts from are the ones to beat
        left = course.epochs * len(course.batcher) - self.at.step
        progress = Progress(course.stage, left, "steps at most" if course.patience else "steps")
        with self._saving_on_sigterm():
            while self.at.epoch < course.epochs and self.at.stale < (course.patience or math.inf):
                plans = course.batcher.epoch(self.at.epoch)[len(self.at.shown) :]
                for batch in prefetched(course.load, plans):
                    self.step(batch)
                    progress.advance()
                    if self.at.step % CHECK_STEPS == 0:
                        self._read_losses()
                        self._check_reward()
                    if self.told_to_stop or time.monotonic() - self.saved > self.save_seconds:
                        self._save()
                self._read_losses()
                self.at.epoch += 1
                self._validate()
                self._save()

    def step(self, batch: Batch) -> None:
        course = self.course
        self.at.step += 1
        for group in course.optimizer.param_groups:
            group["lr"] = course.rate(self.at.step)
        with mixed_precision(self.device, course.precision):
            loss, shown = course.objective(self.net.train(), batch)
        loss.backward()
        if course.clip:
            nn.utils.clip_grad_norm_(self.net.parameters(), course.clip, foreach=True)
        course.optimizer.step()
        course.optimizer.zero_grad()
        if course.average:
            decay = min(course.average, self.at.step / (self.at.step + 9))  # forget the start fast
            with torch.no_grad():
                torch._foreach_lerp_(
                    [*self.averaged.parameters()], [*self.net.parameters()], 1 - decay
                )
        self.unread.append(torch.stack([loss.detach(), shown.to(loss, non_blocking=True)]))

    def _read_losses(self) -> None:
        values = torch.stack(self.unread).tolist() if self.unread else []
        for step, (loss, shown) in enumerate(values, self.at.step - len(values) + 1):
            if not math.isfinite(loss):
                raise Diverged(f"the loss became {loss} at step {step}")
            self.at.shown.append(shown)
        self.unread.clear()

    def _check_reward(self) -> None:
        if self.course.stage == "scst" and len(self.at.shown) >= CHECK_STEPS:
            reward = sum(self.at.shown[-CHECK_STEPS:]) / CHECK_STEPS
            self.at.best_reward = max(self.at.best_reward, reward)
            if reward < COLLAPSE * self.at.best_reward:
                fall = f"from {self.at.best_reward:.3f} to {reward:.3f}"
                raise Diverged(f"the reward collapsed {fall} at step {self.at.step}")

    def _validate(self) -> None:
        at, course = self.at, self.course
        if not all(p.isfinite().all() for p in self.averaged.parameters()):
            raise Diverged(f"the weights became NaN at step {at.step}")
        scores = course.validate(for_inference(copy.deepcopy(self.averaged), self.device))
        if at.shown:
            scores["reward" if course.stage == "scst" else "loss"] = sum(at.shown) / len(at.shown)
        score = scores[course.select_by]
        at.stale = 0 if score > at.best_score else at.stale + 1
        if score >= at.best_score:  # a tiny validation set may score 0 throughout
            at.best_score = score
            self.best = {k: v.to("cpu", copy=True) for k, v in self.averaged.state_dict().items()}
        at.history.append({"stage": course.stage, "epoch": at.epoch, "step": at.step, **scores})
        at.shown = []
        figures = ", ".join(f"{name} {value:.3f}" for name, value in scores.items())
        log.info("%s epoch %d of %d: %s", course.stage, at.epoch, course.epochs, figures)

    def _parts(self) -> dict[str, Any]:
        parts = {
            "net": self.net,
            "optimizer": self.course.optimizer,
            "objective": self.course.objective,
        }
        return parts | ({"averaged": self.averaged} if self.course.average else {})

    def _save(self) -> None:
        self._read_losses()
        cuda = torch.cuda.get_rng_state(self.device) if self.device.type == "cuda" else None
        state = {name: part.state_dict() for name, part in self._parts().items()} | {
            "format": FORMAT,
            "position": asdict(self.at),
            "best": self.best,
            "random": {"cpu": torch.get_rng_state(), "cuda": cuda},
        }
        torch.save(state, buffer := io.BytesIO())  # its own writer hides why a write failed
        write_bytes(self.state_file, buffer.getvalue())
        self.saved = time.monotonic()
        if self.told_to_stop:
            raise ShowtellError(f"told to stop; step {self.at.step} is saved, and a rerun goes on.")

    def _restore(self) -> None:
        state = read_checkpoint(self.state_file)
        check_format(state["format"], self.state_file)
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.at, self.best = Position(**state["position"]), state["best"]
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
