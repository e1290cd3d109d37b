"""Each runs on the CPU and, where there is one, on a GPU. None needs Snakemake, spaCy or Java."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import NETWORKS, ROOT, fake_program, random_arrays, save_model, save_store, work

from showtell import Captioner, ShowtellError
from showtell.config.model import Model, Scst
from showtell.datasets.words import EOS, SPECIALS
from showtell.hardware.devices import claim_device, pick_device
from showtell.hardware.kernels import attend, attention_bias
from showtell.io.files import write_json
from showtell.stages import train
from showtell.training.batches import Corpus, length_buckets

devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@devices
@pytest.mark.parametrize("network", ["m2", "hard"])
def test_a_model_trains_on_a_device_and_opens_without_a_gpu(network, device, monkeypatch):
    words, names = ["a", "dog", "cat"], [str(i) for i in range(16)]
    captions = [[[4, 5 + i % 2, EOS]] for i in range(12)]
    references = {name: [f"a {words[1 + i % 2]}"] for i, name in enumerate(names)}
    corpus = Corpus(
        [*SPECIALS, *words],
        2,
        "en",
        names[:12],
        captions,
        length_buckets(captions),
        references,
        names[12:],
    )
    write_json(Path("tokens.json"), vars(corpus))
    save_store(Path("s.h5"), {name: 3 * np.eye(6)[[i % 2] * 2] for i, name in enumerate(names)})
    # A bare GPU machine has no tensorboard.
    monkeypatch.setattr("showtell.training.runs.Events", lambda folder: None)
    recipe = {"epochs": 40, "patience": None, "batch": 6, "rate": 0.02, "reinforce": 0.02}
    files = Path("tokens.json"), Path("s.h5")
    train.xe(
        work(),
        "x",
        "x",
        Model(extractor="x", network=NETWORKS[network], train=recipe),
        *files,
        None,
        device,
        0,
        Path("xe"),
    )
    train.scst(
        work(), "x", "x", Scst(epochs=1, beam=2), Path("xe"), *files, device, 0, Path("model")
    )

    script = (
        "import numpy, showtell; model = showtell.Captioner.load('model');"
        "print([c.text for c in model.caption_features(3 * numpy.eye(6)[[[0, 0], [1, 1]]])])"
    )
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "src"), prepend=":")
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True) == "['a dog', 'a cat']\n"
    )


@pytest.mark.gpu
@pytest.mark.parametrize("network", NETWORKS)
def test_cuda_writes_the_same_captions(network):
    folder, arrays = save_model(Path("m"), network), random_arrays([3, 5, 1, 4] * 4)
    cpu, cuda = (Captioner.load(folder, device=d).caption_features(arrays) for d in ("cpu", "cuda"))
    assert [c.text for c in cuda] == [c.text for c in cpu]
    assert [c.log_prob for c in cuda] == pytest.approx([c.log_prob for c in cpu], abs=1e-3)


@pytest.mark.gpu
def test_cuda_attention_over_64_masked_keys_has_finite_gradients():
    """The case of pytorch #196678: every score is far below 0."""
    device = "cuda"
    query = torch.full((1, 1, 64, 64), 4, device=device, dtype=torch.bfloat16, requires_grad=True)
    key, mask = -query.detach(), torch.ones(1, 64, dtype=torch.bool, device=device)
    attend(query, key, torch.randn_like(key), attention_bias(mask, key.dtype)).sum().backward()
    assert query.grad.isfinite().all()


@pytest.fixture
def two_gpus(monkeypatch):
    """Returns their faults, by index."""
    pretend = {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "get_device_properties": lambda index: SimpleNamespace(uuid=f"GPU-{index}"),
        "get_device_name": str,
        "set_device": lambda index: None,
        "current_device": lambda: 0,
    }
    for name, function in pretend.items():
        monkeypatch.setattr(torch.cuda, name, function)
    faults, real = {}, torch.ones

    def ones(*shape, device):
        if fault := faults.get(int(device[-1])):
            raise RuntimeError(f"CUDA error: {fault}\nCompile with TORCH_USE_CUDA_DSA")
        return real(*shape)

    monkeypatch.setattr(torch, "ones", ones)
    return faults


def test_jobs_on_one_machine_get_different_gpus_and_say_when_they_wait(two_gpus, logs, monkeypatch):
    with ExitStack() as jobs:
        first = jobs.enter_context(claim_device("cuda"))
        for _ in range(2):  # the second GPU is free again once its job has ended
            with claim_device("cuda") as second:
                assert (first.index, second.index) == (0, 1)
        assert "waiting" not in logs.text
        monkeypatch.setattr("time.sleep", lambda _: jobs.close())
        with claim_device("cuda"), claim_device("cuda") as third:
            assert (third.index, "waiting for a free GPU" in logs.text) == (0, True)


def test_a_gpu_that_torch_has_no_code_for_is_never_passed_over_in_silence(two_gpus, logs):
    two_gpus[0] = "no kernel image is available for execution on the device"
    with claim_device("auto") as device:
        assert device.index == 1
    two_gpus[1] = two_gpus[0]
    for choose in (pick_device, lambda name: claim_device(name).__enter__()):
        with pytest.raises(ShowtellError, match=r"no kernel image.*\n.*make install TORCH=cu126"):
            choose("cuda")
        logs.clear()
        assert choose("auto").type == "cpu"
        assert "running on the CPU, because" in logs.text


def test_a_driver_that_is_too_old_is_named(logs, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("PATH", fake_program("nvidia-smi", "echo Tesla V100, 535.1"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert (pick_device("auto").type, logs.text) == ("cpu", "")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert pick_device("auto").type == "cpu"
    assert "cannot use Tesla V100, driver 535.1" in logs.text
