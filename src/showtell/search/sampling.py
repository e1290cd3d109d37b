"""Selectors under which each beam is a caption of its own: a drawn one, or a given one."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from showtell.datasets.words import PAD
from showtell.search.beam import Choice


def _parents(scores: Tensor, beam: int) -> Tensor:
    """The one beam that an image begins with becomes all of them."""
    return (torch.arange(beam, device=scores.device) % scores.size(1)).expand(len(scores), -1)


@dataclass
class Sampler:
    """Its scores are the model's own log-probabilities, whatever the temperature."""

    uniforms: Tensor  # [B, steps, K]; given, so that an image's draws do not depend on its batch
    banned: Sequence[int]
    temperature: float = 1.0
    top_p: float = 1.0

    def select(self, scores: Tensor, log_probs: Tensor, beam: int) -> Choice:
        for word in self.banned:  # one by one, since a list would be copied to a GPU
            log_probs[..., word] = -torch.inf
        weights = ((log_probs - log_probs.amax(2, keepdim=True)) / self.temperature).exp_()
        if self.top_p < 1:  # the likeliest words that together reach top_p
            ranked = weights.sort(descending=True).values
            before = ranked.cumsum(2) - ranked
            last = (before < self.top_p * ranked.sum(2, keepdim=True)).sum(2, keepdim=True) - 1
            weights.masked_fill_(weights < ranked.gather(2, last.clamp(min=0)), 0)
        totals = weights.cumsum_(2)
        parents = _parents(scores, beam)
        points = self.uniforms[:, 0].unflatten(1, (scores.size(1), -1)) * totals[..., -1:]
        self.uniforms = self.uniforms[:, 1:]
        words = torch.searchsorted(totals, points).clamp(max=totals.size(2) - 1)
        return Choice(
            (scores[..., None] + log_probs.gather(2, words)).flatten(1), parents, words.flatten(1)
        )

    def unmet(self) -> int:
        return 0

    def keep(self, images: Tensor) -> None:
        self.uniforms = self.uniforms[images]


@dataclass
class Given:
    """Follows an image's captions, to find their log-probabilities."""

    words: Tensor  # [B, K, steps], padded

    def select(self, scores: Tensor, log_probs: Tensor, beam: int) -> Choice:
        words = self.words[..., 0]
        self.words = self.words[..., 1:]
        gained = log_probs.expand(-1, beam, -1).gather(2, words[..., None])[..., 0]
        return Choice(scores + gained.masked_fill(words == PAD, 0), _parents(scores, beam), words)

    def unmet(self) -> int:
        return 0

    def keep(self, images: Tensor) -> None:
        self.words = self.words[images]
