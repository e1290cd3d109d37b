"""The Meshed-Memory Transformer (Cornia et al., 2020), with its equation numbers.

Shapes are in `protocol`; also d the width, H heads of width e, and S the levels that a layer reads.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from showtell.config.model import Meshed
from showtell.hardware.kernels import attend, attention_bias, repeated, side_by_side
from showtell.nets.protocol import Captions, Images, Step, TeacherForced
from showtell.nets.words import make_words

AUTHORS_POSITIONS = 55  # the rows of their table, on which Xavier's bound depends


def linear(inputs: int, outputs: int, merged: int = 1) -> nn.Linear:
    """`merged` Xavier-uniform projections in one product."""
    layer = nn.Linear(inputs, merged * outputs)
    for part in layer.weight.chunk(merged):
        nn.init.xavier_uniform_(part.data)
    nn.init.zeros_(layer.bias)
    return layer


def split_heads(x: Tensor, parts: int, heads: int) -> tuple[Tensor, ...]:
    """[…, T, parts · d] → parts × […, H, T, e]"""
    return x.unflatten(-1, (parts, heads, -1)).movedim(-4, -2).unbind(-4)


def join_heads(x: Tensor) -> Tensor:
    """[…, H, T, e] → […, T, d]"""
    return x.transpose(-3, -2).flatten(-2)


def sinusoids(count: int, width: int) -> Tensor:
    angles = torch.arange(count)[:, None] / 10000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


class AddNorm(nn.Module):
    """An output projection, then LayerNorm(x + dropout(f))."""

    def __init__(self, inputs: int, settings: Meshed) -> None:
        super().__init__()
        self.output = linear(inputs, settings.width)
        self.dropout = nn.Dropout(settings.dropout)
        self.norm = nn.LayerNorm(settings.width)

    def forward(self, x: Tensor, f: Tensor) -> Tensor:
        return self.norm(x + self.dropout(self.output(f)))


class FeedForward(nn.Module):
    def __init__(self, settings: Meshed) -> None:
        super().__init__()
        self.inner = linear(settings.width, settings.feedforward)
        self.dropout = nn.Dropout(settings.dropout)
        self.add = AddNorm(settings.feedforward, settings)

    def forward(self, x: Tensor) -> Tensor:
        return self.add(x, self.dropout(self.inner(x).relu()))  # eq. (4)


class EncoderLayer(nn.Module):
    """Self-attention whose keys and values are extended by learned memory, eq. (3)."""

    def __init__(self, settings: Meshed) -> None:
        super().__init__()
        self.heads = settings.heads
        width = settings.width
        self.project = linear(width, width, merged=3)
        bound = (6 / ((settings.memory + 1) * width)) ** 0.5  # ±0.017 at the paper's size
        self.memory = nn.Parameter(torch.empty(2, settings.memory, width).uniform_(-bound, bound))
        self.add = AddNorm(width, settings)
        self.feed_forward = FeedForward(settings)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        """`bias` covers the image's rows, and then the memory's."""
        query, key, value = split_heads(self.project(x), 3, self.heads)
        if slots := self.memory.size(1):
            memory = self.memory.view(2, slots, self.heads, -1).transpose(1, 2)  # [2, H, m, e]
            keys, values = memory.to(key.dtype)[:, None].expand(-1, len(x), -1, -1, -1)
            key = torch.cat([key, key.size(-1) ** 0.5 * keys], 2)
            value = torch.cat([value, slots**0.5 * values], 2)
        attended = attend(query, key, value, bias)
        return self.feed_forward(self.add(x, join_heads(attended)))  # eq. (5)


@dataclass
class Cache:
    """What one decoder layer computes once for all words."""

    keys: Tensor  # [B, S · H, L, e], of the image
    values: Tensor
    queries: Callable[[Tensor], Tensor]  # the same for each level
    gates: Callable[[Tensor], Tensor] | None  # the logits of all levels at once
    zero: Tensor  # for `addcmul`, which multiplies and scales in one operator


def _by_image(queries: Tensor, cache: Cache) -> Tensor:
    """[B · Q, S · d] → [B, S · H, Q, e]. Beams are queries, so they share their image's keys."""
    images, heads, _, head_width = cache.keys.shape
    return queries.view(images, -1, heads, head_width).transpose(1, 2)


class DecoderLayer(nn.Module):
    """Masked self-attention, meshed cross-attention and feed-forward, eq. (9)."""

    def __init__(self, settings: Meshed, number: int) -> None:
        super().__init__()
        self.heads = settings.heads
        self.connection = settings.connection
        width = settings.width
        every = [*range(settings.encoder_layers)]
        self.levels = {"last": every[-1:], "one-to-one": [number]}.get(self.connection, every)
        self.project_words = linear(width, width, merged=3)
        self.add_words = AddNorm(width, settings)
        self.project_query = linear(width, width)
        self.project_image = linear(width, width, merged=2)  # one set of weights for all levels
        self.add_image = AddNorm(width, settings)
        gated = settings.connection in ("sigmoid", "softmax")
        self.gates = nn.ModuleList(linear(2 * width, width) for _ in self.levels if gated)
        self.feed_forward = FeedForward(settings)

    def start(self, encoded: list[Tensor]) -> Cache:
        levels = torch.stack([encoded[i] for i in self.levels], 1)  # [B, S, L, d]
        keys, values = split_heads(self.project_image(levels), 2, self.heads)
        return Cache(
            keys.flatten(1, 2).contiguous(),
            values.flatten(1, 2).contiguous(),
            repeated(self.project_query, len(self.levels), keys),
            side_by_side([*self.gates], keys) if self.gates else None,
            levels.new_zeros(()),
        )

    def forward(self, y: Tensor, cache: Cache, bias: Tensor, captions: Captions) -> Tensor:
        """Every word at once: y[N, d]."""
        projected = captions.unpack(self.project_words(y)).flatten(0, 1)
        query, key, value = split_heads(projected, 3, self.heads)
        attended = attend(query, key, value, causal=True)
        y = self.add_words(y, captions.pack(join_heads(attended).unflatten(0, (len(bias), -1))))
        query = _by_image(captions.unpack(cache.queries(y)), cache)
        seen = attend(query, cache.keys, cache.values, bias).transpose(1, 2)
        seen = captions.pack(seen.reshape(*captions.inputs.shape, len(self.levels), -1))
        return self._mesh(y, seen, cache)[0]

    def step(
        self, y: Tensor, cache: Cache, bias: Tensor, past: Tensor
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """One word for each beam: y[B · K, d]. Also returns the image's queries and the gates.

        Its key and value go into the last place of past[B · K, 2, H, t, e].
        """
        projected = self.project_words(y).view(len(y), 3, self.heads, -1)
        past.select(3, -1).copy_(projected[:, 1:])
        key, value = past.unbind(1)
        attended = attend(projected[:, 0, :, None], key, value)
        y = self.add_words(y, attended.reshape(y.shape))
        query = _by_image(cache.queries(y), cache)
        seen = attend(query, cache.keys, cache.values, bias).transpose(1, 2)
        y, gates = self._mesh(y, seen.reshape(len(y), len(self.levels), -1), cache)
        return y, query, gates

    def _mesh(self, y: Tensor, seen: Tensor, cache: Cache) -> tuple[Tensor, Tensor | None]:
        """Weigh what y[N, d] has seen[N, S, d] at each level, eqs. (6) and (8)."""
        branches = self.add_image(y[:, None], seen).transpose(0, 1)  # [S, N, d]: C_i of eq. (7)
        if not cache.gates:
            return self.feed_forward(branches[0]), None
        logits = cache.gates(torch.cat([y.expand_as(branches), branches], -1))
        gates = logits.sigmoid() if self.connection == "sigmoid" else logits.softmax(0)
        weighted = cache.zero.addcmul(gates, branches, value=len(self.levels) ** -0.5)
        return self.feed_forward(weighted.sum(0)), gates


@dataclass
class State:
    caches: list[Cache]
    mask: Tensor  # [B, L]
    bias: Tensor  # the same, for `attend`
    explain: bool
    # The keys and values of the words so far, [t, layers, 2, B · K, H, e]. `reorder` only notes
    # each beam's place in it, so that a step makes one copy for all layers.
    past: Tensor
    places: Tensor  # [B, K]


class MeshedMemory(nn.Module):
    positions: Tensor
    decoder: Any  # torch does not tell mypy what a ModuleList holds

    def __init__(
        self, settings: Meshed, features: int, words: int, vector_width: int | None = None
    ) -> None:
        super().__init__()
        self.rows = settings.rows
        self.width = settings.width
        self.max_steps = settings.positions - 1
        self.hard_attention = False
        self.heads = settings.heads
        self.slots = settings.memory
        self.unmasked = settings.unmasked
        width = settings.width
        depth = settings.encoder_layers
        self.stem = nn.Sequential(
            linear(features, width), nn.ReLU(), nn.Dropout(settings.dropout), nn.LayerNorm(width)
        )
        self.encoder = nn.ModuleList(EncoderLayer(settings) for _ in range(depth))
        self.decoder = nn.ModuleList(
            DecoderLayer(settings, number) for number in range(settings.decoder_layers)
        )
        self.words = make_words(words, width, vector_width, bias=False)
        self.word_scale = width**0.5 if settings.scale_words and not vector_width else 1.0
        for matrix in self.words.parameters():
            if matrix.ndim == 2:
                nn.init.xavier_uniform_(matrix)
        self.register_buffer("positions", sinusoids(settings.positions, width))
        if settings.random_positions:
            bound = (6 / (AUTHORS_POSITIONS + width)) ** 0.5
            self.positions.uniform_(-bound, bound)

    def start(self, images: Images, explain: bool = False) -> State:
        features, mask = images
        if self.unmasked and self.rows:
            missing = max(0, self.rows - features.size(1))  # several photos may have more
            features = nn.functional.pad(features * mask[..., None], (0, 0, 0, missing))
            mask = nn.functional.pad(mask[:, self.rows :], (self.rows, 0), value=True)
        x = self.stem(features.to(self.positions.dtype))
        bias = attention_bias(nn.functional.pad(mask, (0, self.slots), value=True), x.dtype)
        encoded = [x := layer(x, bias) for layer in self.encoder]
        caches = [layer.start(encoded) for layer in self.decoder]
        keys = caches[0].keys
        past = keys.new_empty(0, len(caches), 2, len(mask), self.heads, keys.size(-1))
        places = torch.arange(len(mask), device=mask.device)[:, None]
        return State(caches, mask, attention_bias(mask, keys.dtype), explain, past, places)

    def _embed(self, words: Tensor, places: Tensor | int) -> Tensor:
        return self.positions[places].add(self.words.embed(words), alpha=self.word_scale)

    def forward(self, images: Images, captions: Captions) -> TeacherForced:
        state = self.start(images)
        places = captions.real % captions.inputs.size(2)
        y = self._embed(captions.pack(captions.inputs), places + 1)
        for layer, cache in zip(self.decoder, state.caches, strict=True):
            y = layer(y, cache, state.bias, captions)
        return TeacherForced(self.words.score(y))

    @torch.no_grad()  # it writes into the state; gradients come from `forward`
    def step(self, state: State, words: Tensor) -> Step:
        _extend_past(state)
        y = self._embed(words.flatten(), len(state.past))
        pasts = state.past.permute(1, 3, 2, 4, 0, 5)
        for layer, cache, past in zip(self.decoder, state.caches, pasts, strict=True):
            y, query, gates = layer.step(y, cache, state.bias, past)
        explanation = {}
        if state.explain:  # the last layer's, averaged over heads and levels, and over channels
            energy = (query @ cache.keys.mT).float() / query.size(-1) ** 0.5
            explanation["attention"] = (energy + state.bias).softmax(-1).mean(1)
            if gates is not None:
                explanation["gates"] = gates.float().mean(-1).T.unflatten(0, words.shape)
        log_probs = self.words.score(y).log_softmax(-1, dtype=torch.float32)
        return Step(log_probs.unflatten(0, words.shape), explanation)

    def reorder(self, state: State, beams: Tensor, images: Tensor | None = None) -> None:
        if images is not None:
            for cache in state.caches:
                cache.keys = cache.keys[images]
                cache.values = cache.values[images]
            state.mask = state.mask[images]
            state.bias = attention_bias(state.mask, state.bias.dtype)
            state.places = state.places[images]
        state.places = state.places.gather(1, beams)


def _extend_past(state: State) -> None:
    """Give each beam a copy of its parent's past, with room for one more word."""
    steps, layers, _, _, heads, head_width = state.past.shape
    beams = state.places.numel()
    past = state.past.new_empty(steps + 1, layers, 2, beams, heads, head_width)
    torch.index_select(state.past, 3, state.places.flatten(), out=past[:steps])
    state.past = past
    state.places = torch.arange(beams, device=past.device).view(state.places.shape)
