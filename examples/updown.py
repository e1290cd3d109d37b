"""The Up-Down decoder (Anderson et al., 2018), as a network of your own.

models:
  updown: {base: m2-small, network: {source: "updown.py:UpDown", options: {width: 256}}}
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from showtell.network import Captions, Images, Step, TeacherForced, follow


@dataclass
class State:
    rows: Tensor  # [B, L, H]: one for each image, however many beams it has
    keys: Tensor  # [B, L, H]
    mask: Tensor  # [B, L]
    memory: Tensor  # [B, K, 4, H]: h and c of the two LSTMs, for each beam


def lstm(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    write, forget, show, content = gates.chunk(4, -1)
    cell = forget.sigmoid() * cell + write.sigmoid() * content.tanh()
    return show.sigmoid() * cell.tanh(), cell


class UpDown(nn.Module):
    def __init__(self, features: int, words: int, width: int = 256, dropout: float = 0.3) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.LayerNorm(features), nn.Linear(features, width), nn.ReLU())
        self.embed = nn.Embedding(words, width)
        self.attention_lstm = nn.Linear(4 * width, 4 * width)
        self.language_lstm = nn.Linear(3 * width, 4 * width)
        self.key = nn.Linear(width, width)
        self.query = nn.Linear(width, width)
        self.energy = nn.Linear(width, 1)
        self.output = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, words))

    def start(self, images: Images, explain: bool = False) -> State:
        rows = self.stem(images.features) * images.mask[..., None]
        memory = rows.new_zeros(len(rows), 1, 4, rows.size(2))
        return State(rows, self.key(rows), images.mask, memory)

    def advance(self, state: State, words: Tensor) -> tuple[Tensor, Tensor]:
        """Reads words[B, K]. Returns the language LSTM's output and the attention."""
        h1, c1, h2, c2 = state.memory.expand(*words.shape, -1, -1).unbind(2)
        mean = (state.rows.sum(1) / state.mask.sum(1, keepdim=True))[:, None].expand_as(h1)
        h1, c1 = lstm(self.attention_lstm(torch.cat([h2, mean, self.embed(words), h1], -1)), c1)
        energy = self.energy((state.keys[:, None] + self.query(h1)[:, :, None]).tanh())[..., 0]
        attention = energy.masked_fill(~state.mask[:, None], -torch.inf).softmax(-1)  # [B, K, L]
        h2, c2 = lstm(self.language_lstm(torch.cat([attention @ state.rows, h1, h2], -1)), c2)
        state.memory = torch.stack([h1, c1, h2, c2], 2)
        return h2, attention

    def forward(self, images: Images, captions: Captions) -> TeacherForced:
        state = self.start(images)
        hidden = [self.advance(state, words)[0] for words in captions.inputs.unbind(2)]
        return TeacherForced(self.output(captions.pack(torch.stack(hidden, 2))))

    def step(self, state: State, words: Tensor) -> Step:
        hidden, attention = self.advance(state, words)
        return Step(self.output(hidden).float().log_softmax(-1), {"attention": attention})

    def reorder(self, state: State, beams: Tensor, images: Tensor | None = None) -> None:
        state.memory = follow(state.memory, beams, images)
        if images is not None:
            state.rows = state.rows[images]
            state.keys = state.keys[images]
            state.mask = state.mask[images]
