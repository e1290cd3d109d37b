"""Fake CUDA tensors have shapes and devices but no values. They catch a tensor left on the CPU."""

import numpy as np
import pytest
import torch
from support import NETWORKS, WIDTH, random_arrays
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode

from showtell.config.data import Extractor
from showtell.config.model import Scst, Train
from showtell.datasets.words import EOS, Vocabulary
from showtell.hardware.kernels import attend, for_inference, for_training
from showtell.nets.build import build_net
from showtell.nets.protocol import Captions, Images
from showtell.search.beam import Hypothesis, TopK, beam_search
from showtell.search.constraints import Constrained
from showtell.search.ensemble import Ensemble
from showtell.training import objectives
from showtell.vision import grids

CUDA = torch.device("cuda", 0)


def convert(module, function):
    """For `Module.to`, which cannot swap a fake parameter in place."""
    for layer in module.modules():
        for name, weight in [*layer.named_parameters(recurse=False)]:
            setattr(layer, name, torch.nn.Parameter(function(weight), weight.requires_grad))
        for name, buffer in [*layer.named_buffers(recurse=False)]:
            setattr(layer, name, function(buffer))
    return module


@pytest.fixture(autouse=True)
def _fake(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    monkeypatch.setattr(FakeTensor, "__bool__", lambda _: False)  # so no search ends early
    monkeypatch.setattr(torch.nn.Module, "_apply", convert)
    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        yield


def batch():
    images, captions = Images.pad(random_arrays()), Captions.pad([[[4, 5, EOS], [6, EOS]]] * 3)
    return objectives.Batch(["a", "b", "c"], images.to(CUDA), captions.to(CUDA))


def new_net(name):
    return build_net(NETWORKS[name], WIDTH, 11)


def test_a_tensor_left_on_the_cpu_is_caught():
    net = for_training(new_net("m2"), CUDA)
    net.positions = net.positions.cpu()
    with pytest.raises(RuntimeError, match="device"):
        objectives.CrossEntropy(Train())(net, batch())


@pytest.mark.parametrize("name", NETWORKS)
def test_the_losses(name):
    net = for_training(new_net(name), CUDA)
    settings = Train(attention_penalty=0.1 * (name == "soft"), mean_over="captions")
    objective = objectives.HardAttention if net.hard_attention else objectives.CrossEntropy
    assert objective(settings).to(CUDA)(net, batch()).loss.device == CUDA


def test_the_self_critical_loss(monkeypatch):
    beam = [Hypothesis([4, EOS], 0, {}), Hypothesis([5, 4, EOS], 0, {})]
    monkeypatch.setattr(objectives, "beam_search", lambda *_, **__: [beam] * 3)
    monkeypatch.setattr(FakeTensor, "__float__", lambda _: 0.0)
    references = dict.fromkeys("abc", ("a dog",))
    objective = objectives.SelfCritical(
        Scst(cross_entropy=1), 5, Vocabulary(["a", "dog"]), references
    )
    assert objective(for_training(new_net("m2"), CUDA), batch()).loss.device == CUDA


@pytest.mark.parametrize("constrained", [False, True])
def test_the_search(constrained, monkeypatch):
    nets, beams = [for_inference(new_net(name), CUDA) for name in ("m2", "soft", "hard")], []
    ensemble, reorder = Ensemble(nets), Ensemble.reorder
    monkeypatch.setattr(Ensemble, "reorder", lambda *a: (beams.append(a[2].device), reorder(*a)))
    selector = Constrained([[[(4, 5)], [(6,)]]] * 3, 2, [0], CUDA) if constrained else TopK()
    options = {"count": 3, "device": CUDA, "beam": 2, "steps": 4, "length_penalty": 1}
    beam_search(ensemble, [batch().images] * 3, selector=selector, explain=True, **options)
    assert beams == [CUDA] * 4


def test_extraction(monkeypatch, tmp_path):
    (weights := tmp_path / "vgg.pth").touch()
    monkeypatch.setattr(grids, "read_weights", lambda _: {})
    monkeypatch.setattr(grids, "fill", lambda *_: None)
    monkeypatch.setattr(FakeTensor, "numpy", lambda rows: np.zeros(rows.shape))
    grid = grids.Grid(Extractor(backbone="vgg19", grid=2, summary=True), weights, CUDA)
    crop = {"pixels": np.zeros((1, 64, 64, 3), np.uint8), "boxes": np.array([[0, 0, 1, 1]])}
    assert grid([crop])[0]["features"].shape == (5, 512)


def test_training_under_a_mask_keeps_away_from_cudnns_attention(monkeypatch):
    allowed = lambda *_, **__: torch.backends.cuda.cudnn_sdp_enabled()  # noqa: E731
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", allowed)
    x = torch.empty(1, 1, 64, 8, device=CUDA, requires_grad=True)
    assert (attend(x, x, x, x[..., 0]), attend(x, x, x, causal=True)) == (False, True)
