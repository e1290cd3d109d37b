"""Several decoders as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from showtell.nets.protocol import Decoder, Images, Step


@dataclass
class Ensemble:
    """Averages its members' log-probabilities. Each reads its own features; the first explains."""

    members: Sequence[Decoder]

    def start(self, images: Sequence[Images], explain: bool = False) -> list[Any]:
        pairs = enumerate(zip(self.members, images, strict=True))
        return [member.start(batch, explain and i == 0) for i, (member, batch) in pairs]

    def step(self, state: list[Any], words: Tensor) -> Step:
        first, *others = (m.step(s, words) for m, s in zip(self.members, state, strict=True))
        if not others:
            return first
        total = sum((other.log_probs for other in others), first.log_probs)
        return Step(total / len(self.members), first.explanation)

    def reorder(self, state: list[Any], beams: Tensor, images: Tensor | None = None) -> None:
        for member, member_state in zip(self.members, state, strict=True):
            member.reorder(member_state, beams, images)
