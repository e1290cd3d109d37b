"""What a network is given, and what it must offer the trainer and the search.

Shapes: B images, K captions or beams for each, T steps, L rows of width D, V words, and N real
words in a batch. In every mask, True marks what is real. An item of several photos is one image.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from showtell.datasets.words import BOS, PAD
from showtell.errors import ShowtellError
from showtell.nets.words import FrozenWords, LearnedWords
from showtell.vision.item_rows import ItemRows, joined


class Images(NamedTuple):
    features: Tensor  # [B, L, D]
    mask: Tensor  # [B, L]

    @classmethod
    def pad(cls, items: Sequence[ItemRows], rows: int | None = None) -> "Images":
        """A batch of each photo's first `rows` rows."""
        arrays = [joined(item, rows) for item in items]
        counts = np.array([len(array) for array in arrays])
        features = np.zeros(
            (len(arrays), counts.max(), arrays[0].shape[1]), np.result_type(*arrays)
        )
        for slot, array, count in zip(features, arrays, counts, strict=True):
            slot[:count] = array
        mask = np.arange(counts.max()) < counts[:, None]
        return cls(torch.from_numpy(features), torch.from_numpy(mask))

    def to(self, device: torch.device) -> "Images":
        return Images(*(_send(tensor, device) for tensor in self))

    def drop_rows(self, share: float, last_rows: Tensor | None = None) -> "Images":
        """Without a random share of each image's rows. A photo's last, perhaps a summary, stays.

        Where images have several photos, last_rows[B, photos] says where each of those ends.
        """
        counts = self.mask.sum(1, keepdim=True)
        last_rows = counts - 1 if last_rows is None else _send(last_rows, counts.device)
        places = torch.arange(self.mask.size(1), device=self.mask.device)
        is_last = (places[:, None] == last_rows[:, None]).any(2)
        # The rows of lowest rank stay. Padding ranks last, and each photo's last row first.
        ranks = torch.rand(self.mask.shape, device=self.mask.device).masked_fill(~self.mask, 2)
        most = max(last_rows.size(1), math.ceil(len(places) * (1 - share)))
        kept = ranks.masked_fill(is_last, -1).argsort(1)[:, :most]
        mask = places[:most] < (counts * (1 - share)).ceil().maximum(is_last.sum(1, keepdim=True))
        return Images(self.features.take_along_dim(kept[..., None], 1) * mask[..., None], mask)


class Captions(NamedTuple):
    """Layers that treat words singly see only the N real ones, and so do no work on padding."""

    inputs: Tensor  # [B, K, T]: the start token, then each word but the last
    real: Tensor  # [N]: where the real words lie in `inputs`, flattened
    targets: Tensor  # [N]

    @classmethod
    def pad(cls, images: Sequence[Sequence[Sequence[int]]]) -> "Captions":
        """From each image's captions, which hold their end token if they have one."""
        longest = max(len(caption) for captions in images for caption in captions)
        words = np.full((len(images), max(map(len, images)), 1 + longest), PAD)
        words[..., 0] = BOS
        for b, captions in enumerate(images):
            for k, caption in enumerate(captions):
                words[b, k, 1 : 1 + len(caption)] = caption
        targets = words[..., 1:].flatten()
        real = np.flatnonzero(targets != PAD)
        return cls(*map(torch.from_numpy, (words[..., :-1].copy(), real, targets[real])))

    def to(self, device: torch.device) -> "Captions":
        return Captions(*(_send(tensor, device) for tensor in self))

    def pack(self, padded: Tensor) -> Tensor:
        """[B, K, T, …] → [N, …]"""
        return padded.flatten(0, 2).index_select(0, self.real)

    def unpack(self, packed: Tensor) -> Tensor:
        """[N, …] → [B, K, T, …], with zeros as padding."""
        padded = packed.new_zeros(self.inputs.numel(), *packed.shape[1:])
        return padded.index_copy_(0, self.real, packed).unflatten(0, self.inputs.shape)


def _send(tensor: Tensor, device: torch.device) -> Tensor:
    if device.type == "cuda" and tensor.is_cpu:
        tensor = tensor.pin_memory()  # so that the copy does not wait for the running step
    return tensor.to(device, non_blocking=True)


class TeacherForced(NamedTuple):
    logits: Tensor  # [N, V]
    attention: Tensor | None = None  # [N, L], from networks whose losses use it
    chosen: Tensor | None = None  # [N]: log-probability of a sampled location, else 0


class Step(NamedTuple):
    log_probs: Tensor  # [B, K, V]
    # If `start` was asked to explain: attention[B, K, L], and from a mesh gates[B, K, levels].
    explanation: dict[str, Tensor]


class Decoder(Protocol):
    """The stepwise path. Its state begins with one beam an image."""

    def start(self, images: Any, explain: bool = False) -> Any:
        """The state for these `Images`. Compute here, once, what depends on them alone."""

    def step(self, state: Any, words: Tensor) -> Step:
        """Read words[B, K], advancing the state."""

    def reorder(self, state: Any, beams: Tensor, images: Tensor | None = None) -> None:
        """Keep only `images`[B'], if given, and continue from each one's `beams`[B', K']."""


class Network(Decoder, Protocol):
    """A torch module with a stepwise and a teacher-forced path over the same weights.

    It is built as `MyDecoder(D, V, **options)`.
    """

    def forward(self, images: Images, captions: Captions) -> TeacherForced:
        """The logits of every caption's next word, after each of its real words."""


class Trainable(Decoder, Protocol):
    """A network as the trainer sees it. `nets/own.py` makes one of a user's."""

    words: LearnedWords | FrozenWords
    rows: int | None  # it reads only a photo's first ones
    width: int  # for the noam schedule
    max_steps: int  # words that it can write, with the end token
    hard_attention: bool  # then it is also called with `sample`[B], and returns `chosen`

    def __call__(self, images: Images, captions: Captions, *sample: Tensor) -> TeacherForced: ...
    def parameters(self) -> Iterator[nn.Parameter]: ...
    def buffers(self) -> Iterator[Tensor]: ...
    def state_dict(self) -> dict[str, Any]: ...
    def train(self, mode: bool = True) -> Self: ...


def check_steps(net: Trainable, steps: int, setting: str) -> None:
    if steps > net.max_steps:
        raise ShowtellError(
            f"the network has positions for {net.max_steps} words with the end token, but "
            f"{setting} needs {steps}. Lower that, or train one with more network.positions."
        )


def follow(per_beam: Tensor, beams: Tensor, images: Tensor | None) -> Tensor:
    """[B, K, …] → [B', K', …], for `reorder`."""
    if images is None:
        images = torch.arange(len(beams), device=beams.device)
    parents = images[:, None] * per_beam.size(1) + beams
    return per_beam.flatten(0, 1).index_select(0, parents.flatten()).unflatten(0, beams.shape)
