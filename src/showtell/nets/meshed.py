"""The Meshed-Memory Transformer (Cornia et al., 2020), with its equation numbers.

Shapes are in `protocol`; also d the width, H heads of width e, and S the levels that a layer reads.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from showtell.config.model import Meshed
from showtell.hardware.kernels import attend
from showtell.nets.protocol import Captions, Images, Step, TeacherForced, follow
from showtell.nets.words import make_words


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
        return self.add(x, self.dropout(self.inner(x).relu_()))  # eq. (4)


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

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        query, key, value = split_heads(self.project(x), 3, self.heads)
        if slots := self.memory.size(1):
            memory = split_heads(self.memory, 1, self.heads)[0].to(key.dtype)  # [2, H, m, e]
            keys, values = memory[:, None].expand(-1, len(x), -1, -1, -1)
            key = torch.cat([key, key.size(-1) ** 0.5 * keys], 2)
            value = torch.cat([value, slots**0.5 * values], 2)
            mask = nn.functional.pad(mask, (0, slots), value=True)
        attended = attend(query, key, value, mask[:, None, None])
        return self.feed_forward(self.add(x, join_heads(attended)))  # eq. (5)


@dataclass
class Cache:
    """What one decoder layer keeps between words."""

    keys: Tensor  # [B, S · H, L, e], of the image
    values: Tensor
    past: list[Tensor] = field(default_factory=list)  # keys and values [B, K, H, t, e] of words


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
        return Cache(keys.flatten(1, 2).contiguous(), values.flatten(1, 2).contiguous())

    def forward(self, y: Tensor, cache: Cache, mask: Tensor, captions: Captions) -> Tensor:
        """Every word at once: y[N, d]."""
        projected = captions.unpack(self.project_words(y)).flatten(0, 1)
        query, key, value = split_heads(projected, 3, self.heads)
        attended = attend(query, key, value, causal=True)
        y = self.add_words(y, captions.pack(join_heads(attended).unflatten(0, (len(mask), -1))))
        query = self._queries(captions.unpack(self.project_query(y)).flatten(1, 2))
        seen = self._by_level(attend(query, cache.keys, cache.values, mask[:, None, None]))
        seen = captions.pack(seen.unflatten(1, captions.inputs.shape[1:]))
        return self._mesh(y, seen)[0]

    def step(self, y: Tensor, cache: Cache, mask: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """One word for each beam: y[B, K, d]. Also returns the image's queries and the gates."""
        query, *new = split_heads(self.project_words(y)[:, :, None], 3, self.heads)
        cache.past = [torch.cat(pair, 3) for pair in zip(cache.past, new, strict=False)] or new
        key, value = cache.past
        attended = attend(query.flatten(0, 1), key.flatten(0, 1), value.flatten(0, 1))
        y = self.add_words(y, attended.reshape(y.shape))
        query = self._queries(self.project_query(y))
        seen = self._by_level(attend(query, cache.keys, cache.values, mask[:, None, None]))
        y, gates = self._mesh(y, seen)
        return y, query, gates

    def _queries(self, x: Tensor) -> Tensor:
        """[B, Q, d] → [B, S · H, Q, e]. Beams are queries, so they share their image's keys."""
        return split_heads(x, 1, self.heads)[0].repeat(1, len(self.levels), 1, 1)

    def _by_level(self, attended: Tensor) -> Tensor:
        """[B, S · H, Q, e] → [B, Q, S, d]"""
        return join_heads(attended).unflatten(-1, (len(self.levels), -1))

    def _mesh(self, y: Tensor, seen: Tensor) -> tuple[Tensor, Tensor | None]:
        """Weigh what y[…, d] has seen[…, S, d] at each level, eqs. (6) and (8)."""
        branches = self.add_image(y[..., None, :], seen)  # C_i of eq. (7)
        if not self.gates:
            return self.feed_forward(branches.squeeze(-2)), None
        pairs = zip(self.gates, branches.unbind(-2), strict=True)
        logits = torch.stack([gate(torch.cat([y, branch], -1)) for gate, branch in pairs], -2)
        gates = logits.sigmoid() if self.connection == "sigmoid" else logits.softmax(-2)
        return self.feed_forward((gates * branches).sum(-2) / len(self.levels) ** 0.5), gates


@dataclass
class State:
    caches: list[Cache]
    mask: Tensor  # [B, L]
    explain: bool
    position: int = 0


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

    def start(self, images: Images, explain: bool = False) -> State:
        features, mask = images
        if self.unmasked and self.rows:
            missing = self.rows - features.size(1)
            features = nn.functional.pad(features * mask[..., None], (0, 0, 0, missing))
            mask = mask.new_ones(features.shape[:2])
        x = self.stem(features.to(self.positions.dtype))
        encoded = [x := layer(x, mask) for layer in self.encoder]
        return State([layer.start(encoded) for layer in self.decoder], mask, explain)

    def _embed(self, words: Tensor, places: Tensor | int) -> Tensor:
        return self.words.embed(words) * self.word_scale + self.positions[places]

    def forward(self, images: Images, captions: Captions) -> TeacherForced:
        state = self.start(images)
        places = captions.real % captions.inputs.size(2)
        y = self._embed(captions.pack(captions.inputs), places + 1)
        for layer, cache in zip(self.decoder, state.caches, strict=True):
            y = layer(y, cache, state.mask, captions)
        return TeacherForced(self.words.score(y))

    def step(self, state: State, words: Tensor) -> Step:
        state.position += 1
        y = self._embed(words, state.position)
        for layer, cache in zip(self.decoder, state.caches, strict=True):
            y, query, gates = layer.step(y, cache, state.mask)
        explanation = {}
        if state.explain:  # the last layer's, averaged over heads and levels, and over channels
            energy = (query @ cache.keys.mT).float() / query.size(-1) ** 0.5
            energy = energy.masked_fill(~state.mask[:, None, None], -torch.inf)
            explanation["attention"] = energy.softmax(-1).mean(1)
            if gates is not None:
                explanation["gates"] = gates.float().mean(-1)
        return Step(self.words.score(y).float().log_softmax(-1), explanation)

    def reorder(self, state: State, beams: Tensor, images: Tensor | None = None) -> None:
        for cache in state.caches:
            cache.past = [follow(x, beams, images) for x in cache.past]
            if images is not None:
                cache.keys = cache.keys[images]
                cache.values = cache.values[images]
        if images is not None:
            state.mask = state.mask[images]
