"""Optimisers, and how the learning rate moves."""

import math
from collections.abc import Callable

import torch

from showtell.config.model import Train
from showtell.nets.protocol import Trainable


def learning_rate(settings: Train, total: int, width: int) -> Callable[[int], float]:
    """The rate at each step, counted from 1."""
    warmup = max(1, total // 20 if settings.warmup == "auto" else settings.warmup)

    def rate(step: int) -> float:
        if settings.schedule == "noam":
            return settings.rate * width**-0.5 * min(step**-0.5, step * warmup**-1.5)
        if step <= warmup or settings.schedule == "constant":
            return settings.rate * min(1, step / warmup)
        return settings.rate * (1 + math.cos(math.pi * (step - warmup) / (total + 1 - warmup))) / 2

    return rate


def needs_total(settings: Train) -> str:
    """The setting, if any, by which each step's rate depends on how many there will be."""
    if settings.schedule == "cosine":
        return "schedule: cosine"
    return "warmup: auto" if settings.warmup == "auto" else ""


def make_optimizer(net: Trainable, settings: Train) -> torch.optim.Optimizer:
    trained = [p for p in net.parameters() if p.requires_grad and p.numel()]
    groups = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.optimizer == "rmsprop":
        # Graves's form has 1e-4 under the root; a smaller epsilon lets the centred rule blow up.
        return torch.optim.RMSprop(groups, alpha=0.95, momentum=0.9, centered=True, eps=1e-2)
    return torch.optim.AdamW(groups, betas=(0.9, settings.beta2), fused=True)
