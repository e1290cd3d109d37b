"""A search's batch fits its memory, and is halved when it does not."""

import weakref
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from support import random_arrays, save_model
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from showtell import Captioner, ShowtellError
from showtell.config.model import Attend, Meshed
from showtell.decoding import generator
from showtell.hardware.memory import Halving
from showtell.nets.build import build_net
from showtell.nets.protocol import Images
from showtell.search.beam import beam_search
from showtell.search.sizing import Shape, image_bytes, images_at_once

SMALL = {"width": 64, "feedforward": 256, "heads": 4, "rows": None}


class PeakMemory(TorchDispatchMode):
    """The most bytes that new tensors held at one time."""

    def __init__(self):
        super().__init__()
        self.live = weakref.WeakKeyDictionary()
        self.peak = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        given = [x.untyped_storage() for x in tree_leaves(args) if torch.is_tensor(x)]
        for tensor in filter(torch.is_tensor, tree_leaves(result)):
            storage = tensor.untyped_storage()
            if not any(storage is old for old in given):
                self.live[storage] = storage.nbytes()
        self.peak = max(self.peak, sum(self.live.values()))
        return result


@pytest.mark.parametrize(("rows", "beam"), [(196, 1), (10, 12)])
@pytest.mark.parametrize(
    "network",
    [Meshed(**SMALL), Meshed(**SMALL, connection="last"), Attend(lstm=128, attention_width=64)],
)
def test_the_estimate_bounds_the_measured_memory(network, rows, beam):
    shape = Shape(network, rows, features=96, words=500)
    torch.manual_seed(0)
    net = build_net(network, shape.features, shape.words, None).eval()
    images = Images.pad(random_arrays([rows] * 4, width=shape.features))
    with PeakMemory() as memory:
        device = torch.device("cpu")
        beam_search(net, images, count=4, device=device, beam=beam, steps=8, explain=True)
    measured = memory.peak + images.features.nbytes
    assert measured < 4 * image_bytes(shape, beam, 8) < 4 * measured


def test_m2_on_vgg19s_grid_fits_a_40_gb_card_at_any_beam(monkeypatch):
    card = SimpleNamespace(total_memory=40e9)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    shape = Shape(Meshed(rows=None), 196, 512, 10_000)
    keys_and_values = 4 * 2 * 3 * 3 * 196 * 512  # of three levels, in three layers
    for beam in (1, 5, 50):
        count = images_at_once(torch.device("cuda"), [shape], beam, 20)
        assert count > 100 and count * keys_and_values < 20e9
        in_ensemble = images_at_once(torch.device("cuda"), [shape] * 4, beam, 20)
        assert in_ensemble * 4 * keys_and_values < 20e9


def with_room_for(monkeypatch, images, error=torch.OutOfMemoryError):
    """Returns the size of each batch that is tried."""
    tried = []

    def search(*arguments, count, **options):
        tried.append(count)
        if count > images:
            raise error("can't allocate memory")
        return beam_search(*arguments, count=count, **options)

    monkeypatch.setattr(generator, "beam_search", search)
    return tried


@pytest.mark.parametrize("error", [torch.OutOfMemoryError, RuntimeError])
@pytest.mark.parametrize("options", [{}, {"sample": True, "seed": 1}])
def test_a_batch_is_halved_until_it_fits_with_the_same_captions(monkeypatch, error, options):
    model = Captioner.load(save_model(Path("m")))
    arrays = random_arrays(range(1, 10))
    whole = model.caption_features(arrays, **options)
    tried = with_room_for(monkeypatch, 3, error)
    halved = model.caption_features(arrays, **options)
    assert tried == [9, 4, 2, 2, 2, 2, 1]
    assert [caption.text for caption in halved] == [caption.text for caption in whole]
    assert [c.log_prob for c in halved] == pytest.approx([c.log_prob for c in whole], abs=1e-4)

    tried.clear()
    model.caption_features(arrays[:4], **options)
    assert tried == [2, 2]


def test_one_image_that_does_not_fit_gets_advice(monkeypatch):
    with_room_for(monkeypatch, 0)
    with pytest.raises(ShowtellError, match=r"a single image\. Lower `decode\.beam`"):
        Captioner.load(save_model(Path("m"))).caption_features(random_arrays())


def test_other_errors_are_not_taken_for_a_lack_of_memory():
    def multiply(part):
        return [torch.ones(2) @ torch.ones(3)]

    halving = Halving("")
    with pytest.raises(RuntimeError, match="size"):
        halving.run(multiply, 4, 4)
    assert halving.share == 1


def test_torchs_own_refusal_on_a_cpu_is_known():
    def allocate(part):
        count = part.stop - part.start
        torch.empty(1 if count == 1 else 2**60, dtype=torch.uint8)
        return [part.start]

    assert Halving("").run(allocate, 3, 3) == [0, 1, 2]
