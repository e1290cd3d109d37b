"""A model as three ONNX graphs, traced from the very code that showtell runs.

For one photo and its K beams:

    backbone  pixels[S, S, 3] → rows[L, D]
    encoder   rows → keys, values, memory[1, …]
    step      words[K], keys, values, memory[K, …] → log_probs[K, V], next_memory[K, …]

`memory` is all that belongs to a beam, so a search reorders it along its first axis.
"""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim

from showtell.config.data import Crop, Extractor
from showtell.errors import ShowtellError
from showtell.nets import attend
from showtell.nets.meshed import MeshedMemory
from showtell.nets.protocol import Images
from showtell.vision.grids import as_rows, load_backbone
from showtell.vision.identity import preprocessing

# The sizes that an example has where the graph takes any. torch would fix a size of 0 or 1.
BEAMS = 3
WORDS_SO_FAR = 2


class Backbone(nn.Module):
    def __init__(self, settings: Extractor, weights: Path) -> None:
        super().__init__()
        self.settings = settings
        self.backbone = load_backbone(settings, weights)
        stated = preprocessing(weights)
        self.mean = 255 * torch.tensor(stated["mean"]).view(3, 1, 1)
        self.std = 255 * torch.tensor(stated["std"]).view(3, 1, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        scaled = (pixels.float().permute(2, 0, 1) - self.mean) / self.std
        grid, summary = self.backbone(scaled[None])
        return as_rows(grid, summary, self.settings)[0]


class Encoder(nn.Module):
    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        state = _start(self.net, rows)
        if isinstance(state, attend.State):
            return state.keys, state.rows, torch.stack([state.hidden[0], state.cell[0]], 1)
        keys = torch.stack([cache.keys for cache in state.caches])
        values = torch.stack([cache.values for cache in state.caches])
        return keys, values, state.past.movedim(3, 0)


def _start(net: Any, rows: Tensor) -> Any:
    features = rows[None, : net.rows]
    return net.start(Images(features, torch.ones(features.shape[:2], dtype=torch.bool)))


class Step(nn.Module):
    """Puts its inputs into a state of the network, and takes them out again after its `step`."""

    def __init__(self, net: Any, rows: Tensor) -> None:
        super().__init__()
        self.net = net
        self.blank = _start(net, rows)  # for what is the same for every photo, such as the mask


class AttendStep(Step):
    def forward(
        self, words: Tensor, keys: Tensor, values: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        hidden, cell = memory[None].unbind(2)
        state = replace(self.blank, rows=values, keys=keys, hidden=hidden, cell=cell)
        log_probs = self.net.step(state, words[None]).log_probs[0]
        return log_probs, torch.stack([state.hidden[0], state.cell[0]], 1)


class MeshedStep(Step):
    def forward(
        self, words: Tensor, keys: Tensor, values: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        caches = [
            replace(cache, keys=keys[layer], values=values[layer])
            for layer, cache in enumerate(self.blank.caches)
        ]
        places = torch.arange(words.size(0))[None]
        state = replace(self.blank, caches=caches, past=memory.movedim(0, 3), places=places)
        log_probs = self.net.step(state, words[None]).log_probs[0]
        return log_probs, state.past.movedim(3, 0)


def step_of(net: Any, rows: Tensor) -> Step:
    return MeshedStep(net, rows) if isinstance(net, MeshedMemory) else AttendStep(net, rows)


@torch.no_grad()
def write_graphs(net: Any, settings: Extractor, weights: Path, out: Path) -> None:
    side = (settings.crop or Crop()).size
    pixels = torch.zeros(side, side, 3, dtype=torch.uint8)
    backbone = Backbone(settings, weights).eval()
    _write(backbone, {"pixels": pixels}, ["rows"], out / "backbone.onnx")

    rows = backbone(pixels).contiguous()
    encoder = Encoder(net).eval()
    _write(encoder, {"rows": rows}, ["keys", "values", "memory"], out / "encoder.onnx")

    keys, values, memory = encoder(rows)
    shape = [BEAMS, *memory.shape[1:]]
    free: dict[int, Any] = {0: Dim.DYNAMIC}
    if isinstance(net, MeshedMemory):  # its memory grows with each word
        shape[1] = WORDS_SO_FAR
        free[1] = Dim.DYNAMIC
    words = torch.zeros(BEAMS, dtype=torch.long)
    inputs = {"words": words, "keys": keys, "values": values, "memory": torch.zeros(shape)}
    sizes = [{0: Dim.DYNAMIC}, None, None, free]
    step = step_of(net, rows).eval()
    _write(step, inputs, ["log_probs", "next_memory"], out / "step.onnx", sizes)


def _write(
    module: nn.Module,
    inputs: dict[str, Tensor],
    outputs: Sequence[str],
    file: Path,
    free_sizes: list[Any] | None = None,
) -> None:
    with quiet(), _refusing(file.stem):
        program = torch.onnx.export(
            module,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=tuple(free_sizes) if free_sizes else None,
            dynamo=True,
            verbose=False,
        )
    assert program
    _drop_notes(program.model)
    # Weights in a file of their own are mapped into memory, not parsed.
    program.save(file, external_data=True)


def _drop_notes(model: Any) -> None:
    """torch notes a stack trace, with this machine's paths, on every node."""
    for graph in model.graphs():
        values = [*graph.inputs, *graph.initializers.values()]
        values += [value for node in graph for value in node.outputs]
        for part in (graph, *graph, *values):
            part.metadata_props.clear()
            part.doc_string = None


@contextmanager
def _refusing(part: str) -> Iterator[None]:
    """A backbone is other people's code, and may do what ONNX cannot."""
    try:
        yield
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ShowtellError(
            f"torch cannot turn this model's {part} into ONNX: {cause}\nUse --format folder."
        ) from None


@contextmanager
def quiet() -> Iterator[None]:
    """The exporter warns of operators that we do not use, and prints whole graphs if it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
