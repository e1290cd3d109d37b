"""Batched beam search over any decoder. Shapes are named in `nets.protocol`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from showtell.datasets.words import BOS, EOS, PAD, UNK
from showtell.nets.protocol import Decoder, follow

CUDA_CHECK_INTERVAL = 4  # asking a GPU whether it is finished stalls it


class Hypothesis(NamedTuple):
    ids: list[int]  # with the end token, if it came
    log_prob: float
    explanation: dict[str, Tensor]  # [len(ids), …] each


class Choice(NamedTuple):
    scores: Tensor  # [B, K']
    parents: Tensor  # [B, K']
    words: Tensor  # [B, K']


class Selector(Protocol):
    """Decides which candidates go on."""

    def select(self, scores: Tensor, log_probs: Tensor, beam: int) -> Choice:
        """From the beams' scores[B, K] and their next words' log_probs[B, K, V]."""

    def unmet(self) -> Tensor | int:
        """[B, K']: how far each beam is from what its caption must hold; 0 is acceptable."""

    def keep(self, images: Tensor) -> None:
        """The other images have left the batch."""


@dataclass
class TopK:
    """Plain beam search."""

    banned: Sequence[int] = (UNK,)

    def select(self, scores: Tensor, log_probs: Tensor, beam: int) -> Choice:
        for word in self.banned:
            log_probs[..., word] = -torch.inf
        best, words = log_probs.topk(min(beam, log_probs.size(2)), sorted=False)
        totals = (scores[..., None] + best).flatten(1)
        totals, picks = totals.topk(min(beam, totals.size(1)))
        return Choice(totals, picks // best.size(2), words.flatten(1).gather(1, picks))

    def unmet(self) -> int:
        return 0

    def keep(self, images: Tensor) -> None:
        pass


@torch.no_grad()
def beam_search(
    decoder: Decoder,
    images: Any,
    *,
    count: int,
    device: torch.device,
    beam: int,
    steps: int,
    selector: Selector | None = None,
    length_penalty: float = 0.0,
    no_repeat: int = 0,
    n_best: int = 1,
    explain: bool = False,
) -> list[list[Hypothesis]]:
    """The `n_best` captions of each of `count` images, best first.

    A finished beam keeps its score and its place. An image leaves the batch once no open beam
    can overtake any of those. No caption says `no_repeat` words in a row twice.
    """
    selector = selector or TopK()
    state = decoder.start(images, explain)
    places = torch.arange(count, device=device)  # of the images that are still in the batch
    scores = torch.zeros(count, 1, device=device)
    words = torch.full((count, 1), BOS, device=device)
    ended = torch.zeros_like(words, dtype=torch.bool)
    history: dict[str, Tensor] = {}  # the words and what explains them, [B, K, t, …] each
    results: list[list[Hypothesis]] = [[] for _ in range(count)]

    for step in range(1, steps + 1):
        log_probs, explanation = decoder.step(state, words)
        log_probs[..., PAD : BOS + 1] = -torch.inf
        if 0 < no_repeat < step:
            log_probs.scatter_(2, _would_repeat(history["words"], no_repeat), -torch.inf)
        if step == 1:
            log_probs[..., EOS] = -torch.inf  # a caption has at least one word
            ids = torch.arange(log_probs.size(2), device=device)
            ends_a_caption = (ids == EOS) | (ids == PAD)
            only_padding = torch.where(ids == PAD, 0.0, -torch.inf)
        else:  # a finished beam goes on with padding, at no cost
            torch.where(ended[..., None], only_padding, log_probs, out=log_probs)
        scores, parents, words = selector.select(scores, log_probs, beam)
        ended = ends_a_caption[words]

        latest = {key: _inherited(values, parents) for key, values in explanation.items()}
        for key, new in (latest | {"words": words}).items():
            before = [_inherited(history[key], parents)] if step > 1 else []
            history[key] = torch.cat([*before, new[:, :, None]], 2)

        staying = None
        if step == steps or not scores.is_cuda or step % CUDA_CHECK_INTERVAL == 0:
            normalized = scores
            at_best = scores  # what an open beam can still reach
            if length_penalty:
                lengths = (history["words"] != PAD).sum(2).clamp(min=1)
                normalized = scores / lengths**length_penalty
                at_best = scores / steps**length_penalty
            unmet = torch.zeros_like(scores) + selector.unmet()
            acceptable = normalized.masked_fill(~ended | (unmet > 0), -torch.inf)
            to_beat = acceptable.topk(min(n_best, scores.size(1))).values[:, -1]
            best_open = at_best.masked_fill(ended, -torch.inf).amax(1)
            done = (to_beat >= best_open) | (step == steps)
            if done.any():
                ranked = _rank(normalized[done], unmet[done])[:, :n_best]
                chosen = done.nonzero()[:, 0]
                found = _hypotheses(history, scores, ranked, chosen)
                for place, hypotheses in zip(places[done].tolist(), found, strict=True):
                    results[place] = hypotheses
                staying = (~done).nonzero()[:, 0]
                if not len(staying):
                    break
                places, scores, parents, words, ended = (
                    x[staying] for x in (places, scores, parents, words, ended)
                )
                history = {key: values[staying] for key, values in history.items()}
                selector.keep(staying)
        decoder.reorder(state, parents, staying)
    return results


def _would_repeat(words: Tensor, length: int) -> Tensor:
    """For each n-gram of words[B, K, t]: its last word if that would say it again, else <bos>."""
    grams = words.unfold(2, length, 1)  # [B, K, t - length + 1, length]
    begun = (grams[..., :-1] == grams[:, :, -1:, 1:]).all(3)
    return grams[..., -1].masked_fill(~begun, BOS)


def _inherited(values: Tensor, parents: Tensor) -> Tensor:
    """[B, K, n, …] → [B, K', n, …]. As `follow`, in one operator, which suits small values."""
    index = parents.view(*parents.shape, *[1] * (values.ndim - 2))
    return values.gather(1, index.expand(-1, -1, *values.shape[2:]))


def _rank(normalized: Tensor, unmet: Tensor) -> Tensor:
    """Beams by their unmet constraints, then by their score. Empty places come last."""
    order = normalized.argsort(dim=1, descending=True, stable=True)
    unmet = unmet.masked_fill(normalized == -torch.inf, torch.inf)
    return order.gather(1, unmet.gather(1, order).argsort(dim=1, stable=True))


def _hypotheses(
    history: dict[str, Tensor], scores: Tensor, beams: Tensor, images: Tensor
) -> list[list[Hypothesis]]:
    kept = {key: follow(values, beams, images).cpu() for key, values in history.items()}
    words = kept.pop("words").tolist()
    found = []
    for b, totals in enumerate(follow(scores, beams, images).tolist()):
        captions = [[word for word in ids if word != PAD] for ids in words[b]]
        found.append(
            [
                Hypothesis(ids, total, {key: x[b, k, : len(ids)] for key, x in kept.items()})
                for k, (ids, total) in enumerate(zip(captions, totals, strict=True))
                if total != -torch.inf or k == 0
            ]
        )
    return found
