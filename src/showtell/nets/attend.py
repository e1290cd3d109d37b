"""Show, Attend and Tell (Xu et al., 2015), with its equation numbers. Shapes are in `protocol`."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from showtell.config.model import MAX_STEPS, Attend
from showtell.hardware.kernels import additive_energy
from showtell.nets.protocol import Captions, Images, Step, TeacherForced, follow
from showtell.nets.words import LearnedWords, make_words


@dataclass
class State:
    rows: Tensor  # [B, L, D]: the annotation vectors a
    keys: Tensor  # [B, L, A]: P(a)
    mask: Tensor  # [B, L]
    hidden: Tensor  # [B, K, H]
    cell: Tensor  # [B, K, H]
    explain: bool


class ShowAttendTell(nn.Module):
    def __init__(
        self, settings: Attend, features: int, words: int, vector_width: int | None, glimpse: str
    ) -> None:
        super().__init__()
        self.rows = settings.rows
        self.width = settings.lstm
        self.max_steps = MAX_STEPS
        self.hard_attention = settings.attention == "hard"
        self.glimpse = glimpse  # where hard attention looks while decoding
        width = settings.embedding
        lstm = settings.lstm
        inner = settings.attention_width
        self.words = make_words(words, width, vector_width, bias=True)
        self.normalize = nn.LayerNorm(features) if settings.normalize else nn.Identity()
        self.dropout = nn.Dropout(settings.dropout)
        self.initial = nn.Sequential(
            nn.Linear(features, features),
            nn.ReLU(),
            nn.Dropout(settings.dropout),
            nn.Linear(features, 2 * lstm),
            nn.Tanh(),
        )
        self.project = nn.Sequential(nn.Linear(features, inner), nn.Tanh(), nn.Linear(inner, inner))
        self.energy = nn.Parameter(torch.randn(inner) * inner**-0.5)  # u
        # One product gives all that reads h: the LSTM's four gates, W_h h, and beta's logit.
        self.parts = [4 * lstm, inner, 1]
        self.from_hidden = nn.Linear(lstm, sum(self.parts))
        self.from_word = nn.Linear(width, 4 * lstm, bias=False)
        self.from_context = nn.Linear(features, 4 * lstm, bias=False)
        self.deep_output = nn.Linear(lstm + features, width)  # [L_h L_z]
        if isinstance(self.words, LearnedWords):
            nn.init.normal_(self.words.table.weight, std=0.1)

    def start(self, images: Images, explain: bool = False) -> State:
        mask = images.mask
        rows = self.normalize(images.features.to(self.energy.dtype)) * mask[..., None]
        mean = rows.sum(1, keepdim=True) / mask.sum(1)[:, None, None]
        hidden, cell = self.initial(mean).chunk(2, -1)
        keys = self.project(rows)
        return State(rows.to(keys.dtype), keys, mask, hidden, cell, explain)

    def _advance(
        self, state: State, word_gates: Tensor, sample: Tensor | None = None, argmax: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Attend, then update the LSTM. Returns z, alpha, and the weights that z was made with.

        Images marked in `sample`[B] look at one row; the others take the expectation.
        """
        gates, query, beta = self.from_hidden(state.hidden).split(self.parts, -1)
        # Eqs. (4) and (5)
        energy = additive_energy(state.keys, query, self.energy)  # [B, K, L]
        weights = alpha = energy.float().masked_fill(~state.mask[:, None], -torch.inf).softmax(-1)
        if sample is not None:
            # The largest alpha_i / Exp(1) is a draw from Multinoulli(alpha), eq. (8).
            race = alpha if argmax else alpha / torch.empty_like(alpha).exponential_().add_(1e-20)
            chosen = torch.zeros_like(alpha).scatter_(-1, race.argmax(-1, keepdim=True), 1)
            weights = torch.where(sample[:, None, None], chosen, alpha)
        context = weights.to(state.rows.dtype) @ state.rows  # [B, K, D], eq. (9) or (13)
        if not self.hard_attention:
            context = beta.sigmoid() * context

        gates = gates + word_gates + self.from_context(context)  # eq. (1)
        write, forget, show, content = gates.float().chunk(4, -1)
        state.cell = forget.sigmoid() * state.cell + write.sigmoid() * content.tanh()  # eq. (2)
        state.hidden = (show.sigmoid() * state.cell.tanh()).to(gates.dtype)  # eq. (3)
        return context, alpha, weights

    def _logits(self, embedded: Tensor, hidden: Tensor, context: Tensor) -> Tensor:
        mixed = embedded + self.deep_output(torch.cat([self.dropout(hidden), context], -1))
        return self.words.score(self.dropout(mixed.tanh()))  # eq. (7)

    def forward(
        self, images: Images, captions: Captions, sample: Tensor | None = None
    ) -> TeacherForced:
        """Only the recurrence runs word by word; what comes before and after it runs at once."""
        state = self.start(images)
        copies = (-1, captions.inputs.size(1), -1)
        state.hidden = state.hidden.expand(copies)
        state.cell = state.cell.expand(copies)
        embedded = self.words.embed(captions.pack(captions.inputs))
        steps = [
            (*self._advance(state, word_gates, sample), state.hidden)
            for word_gates in captions.unpack(self.from_word(embedded)).unbind(2)
        ]
        context, alpha, weights, hidden = (
            captions.pack(torch.stack(series, 2)) for series in zip(*steps, strict=True)
        )
        chosen = None
        if sample is not None:
            sampled = captions.pack(sample[:, None, None].expand(captions.inputs.shape))
            chosen = (weights * alpha).sum(-1).log() * sampled
        return TeacherForced(self._logits(embedded, hidden, context), alpha, chosen)

    def step(self, state: State, words: Tensor) -> Step:
        embedded = self.words.embed(words)
        one_row = self.hard_attention and self.glimpse != "expectation"
        sample = state.mask.new_ones(len(words)) if one_row else None
        context, _, weights = self._advance(
            state, self.from_word(embedded), sample, self.glimpse == "argmax"
        )
        log_probs = self._logits(embedded, state.hidden, context).float().log_softmax(-1)
        return Step(log_probs, {"attention": weights} if state.explain else {})

    def reorder(self, state: State, beams: Tensor, images: Tensor | None = None) -> None:
        state.hidden, state.cell = (follow(x, beams, images) for x in (state.hidden, state.cell))
        if images is not None:
            state.rows, state.keys, state.mask = (
                x[images] for x in (state.rows, state.keys, state.mask)
            )
