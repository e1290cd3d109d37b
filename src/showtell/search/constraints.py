"""Constrained beam search (Anderson et al., 2017): one beam for each state of an automaton.

A state is the set of constraints met, with the words said so far of a longer phrase.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from showtell.datasets.words import BOS, PAD
from showtell.search.beam import Choice

Phrase = tuple[int, ...]
Constraint = Sequence[Phrase]  # met by any one of its phrases
_State = tuple[frozenset[int], Phrase]


def _after(state: _State, word: int, constraints: Sequence[Constraint]) -> _State:
    said = (*state[1], word)
    endings = [said[i:] for i in range(len(said))]  # longest first
    met = state[0] | {i for i, phrases in enumerate(constraints) if set(phrases) & set(endings)}
    unmet = [phrase for i, phrases in enumerate(constraints) if i not in met for phrase in phrases]
    begun = (e for e in endings if any(phrase[: len(e)] == e for phrase in unmet))
    return met, next(begun, ())


def _automaton(constraints: Sequence[Constraint]) -> tuple[list[int], list[list[int]], list[int]]:
    """The words that matter, the moves[state][0 for any other word, then those], and each
    state's count of constraints met."""
    words = sorted({word for phrases in constraints for phrase in phrases for word in phrase})
    states: list[_State] = [(frozenset(), ())]
    moves = []
    for state in states:  # grows as states are reached
        targets = [_after(state, word, constraints) for word in (PAD, *words)]
        states.extend(target for target in dict.fromkeys(targets) if target not in states)
        moves.append([states.index(target) for target in targets])
    return words, moves, [len(met) for met, _ in states]


class Constrained:
    """Selects for a batch in which each image has its own constraints, of which `needed` count."""

    def __init__(
        self,
        images: Sequence[Sequence[Constraint]],
        needed: int,
        banned: Sequence[int],
        device: torch.device,
    ) -> None:
        automata = [_automaton(constraints) for constraints in images]
        width = max(len(words) for words, _, _ in automata)
        self.count = max(len(moves) for _, moves, _ in automata)  # of states
        # Unused columns hold the start token, which the search has already ruled out.
        special = torch.full((len(images), width), BOS)
        table = torch.zeros(len(images), self.count, 1 + width, dtype=torch.long)
        lacking = torch.zeros(len(images), self.count)
        for b, (words, moves, met) in enumerate(automata):
            special[b, : len(words)] = torch.tensor(words, dtype=torch.long)
            table[b, : len(moves), : 1 + len(words)] = torch.tensor(moves)
            lacking[b, : len(met)] = (min(needed, len(images[b])) - torch.tensor(met)).clamp(min=0)
        self.special, self.table, self.lacking = (x.to(device) for x in (special, table, lacking))
        self.banned = torch.tensor(banned, dtype=torch.long, device=device)
        self.states = torch.zeros(1, dtype=torch.long, device=device)  # [K]: of each beam

    def select(self, scores: Tensor, log_probs: Tensor, beam: int) -> Choice:
        # A beam's candidates: each word that matters, and the best of all the others.
        special = self.special[:, None].expand(-1, scores.size(1), -1)
        forced = log_probs.gather(2, special)
        log_probs.scatter_(2, special, -torch.inf).index_fill_(2, self.banned, -torch.inf)
        free, words = log_probs.topk(min(beam, log_probs.size(2)))
        words = torch.cat([words, special], 2)
        totals = (scores[..., None] + torch.cat([free, forced], 2)).flatten(1)

        moves = self.table[:, self.states]
        targets = torch.cat([moves[..., :1].expand_as(free), moves[..., 1:]], 2).flatten(1)
        every = torch.arange(self.count, device=scores.device)
        by_state = torch.where(targets[:, None] == every[:, None], totals[:, None], -torch.inf)
        totals, picks = by_state.topk(min(beam, totals.size(1)))  # [B, states, beam]
        self.states = every.repeat_interleave(picks.size(2))
        picks = picks.flatten(1)
        return Choice(totals.flatten(1), picks // words.size(2), words.flatten(1).gather(1, picks))

    def unmet(self) -> Tensor:
        return self.lacking[:, self.states]

    def keep(self, images: Tensor) -> None:
        self.special, self.table, self.lacking = (
            x[images] for x in (self.special, self.table, self.lacking)
        )
