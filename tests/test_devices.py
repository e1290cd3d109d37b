"""Each runs on the CPU and, where there is one, on a GPU. None needs Snakemake, spaCy or Java."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import NETWORKS, ROOT, random_arrays, save_model, save_store, work

from showtell import Captioner
from showtell.config.model import Model, Scst
from showtell.datasets.words import EOS, SPECIALS
from showtell.hardware.devices import claim_device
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
def test_a_gpu_writes_the_cpus_captions(network):
    folder, arrays = save_model(Path("m"), network), random_arrays([3, 5, 1, 4] * 4)
    cpu, cuda = (Captioner.load(folder, device=d).caption_features(arrays) for d in ("cpu", "cuda"))
    assert [c.text for c in cuda] == [c.text for c in cpu]
    assert [c.log_prob for c in cuda] == pytest.approx([c.log_prob for c in cpu], abs=1e-3)


def test_jobs_on_one_machine_get_different_gpus(monkeypatch):
    pretend = {
        "device_count": lambda: 2,
        "get_device_properties": lambda index: SimpleNamespace(uuid=f"GPU-{index}"),
        "get_device_name": str,
        "set_device": lambda index: None,
    }
    for name, function in pretend.items():
        monkeypatch.setattr(torch.cuda, name, function)
    with ExitStack() as jobs:
        first = jobs.enter_context(claim_device("cuda"))
        for _ in range(2):  # the second GPU is free again once its job has ended
            with claim_device("cuda") as second:
                assert (first.index, second.index) == (0, 1)
