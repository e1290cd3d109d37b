"""How many images a search takes at once, by the memory that each needs."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from showtell.config.model import Attend, Meshed, NetworkSettings

CPU_BYTES = 1 << 30
GPU_SHARE = 0.5  # of the card. The rest is for weights, an optimizer and fragments
# More beams than these are no faster.
CPU_BEAMS = 320
GPU_BEAMS = 8192


class Shape(NamedTuple):
    """One network, and the largest image that it is given."""

    network: NetworkSettings | None
    rows: int  # that the network reads of it
    features: int  # the width of a row
    words: int


def images_at_once(device: torch.device, shapes: Sequence[Shape], beams: int, steps: int) -> int:
    """`shapes` has one for each member of an ensemble."""
    budget = float(CPU_BYTES)
    most_beams = CPU_BEAMS
    if device.type == "cuda":
        budget = GPU_SHARE * torch.cuda.get_device_properties(device).total_memory
        most_beams = GPU_BEAMS
    needed = sum(image_bytes(shape, beams, steps) for shape in shapes)
    return max(1, min(int(budget / needed), most_beams // beams))


def image_bytes(shape: Shape, beams: int, steps: int) -> int:
    """A bound on what the search holds for one image, in float32."""
    network = shape.network
    rows = shape.rows
    if isinstance(network, Attend):
        for_image, for_beam = _attend_floats(network, rows, shape.features)
    else:  # a user's network is taken to be as large as the paper's M2
        meshed = network if isinstance(network, Meshed) else Meshed()
        for_image, for_beam = _meshed_floats(meshed, rows, shape.features, steps)
    scores = 4 * shape.words
    attention_so_far = 3 * steps * rows
    return 4 * (for_image + beams * (for_beam + scores + attention_so_far))


def _attend_floats(network: Attend, rows: int, features: int) -> tuple[int, int]:
    """For an image, and for each of its beams."""
    for_image = 4 * rows * (features + network.attention_width)
    energies = rows * network.attention_width
    return for_image, energies + 24 * network.lstm + 4 * features


def _meshed_floats(network: Meshed, rows: int, features: int, steps: int) -> tuple[int, int]:
    """For an image, and for each of its beams."""
    width = network.width
    rows = max(rows, network.rows) if network.unmasked and network.rows else rows
    levels = network.encoder_layers if network.connection in ("sigmoid", "softmax") else 1

    energies = 2 * network.heads * rows * (rows + network.memory)
    encoder = energies + rows * (network.feedforward + (network.encoder_layers + 8) * width)
    # Each decoder layer keeps keys and values of each level. They are copied as images finish.
    image_keys = 2 * (network.decoder_layers + 1) * levels * rows * width
    for_image = 2 * rows * features + encoder + image_keys

    word_keys = 4 * network.decoder_layers * steps * width
    mesh = levels * (2 * network.heads * rows + 8 * width)
    return for_image, word_keys + mesh + network.feedforward
