"""One run in several processes, on gloo."""

import os
import re
import signal
import threading
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psutil
import pytest
import torch
from support import NETWORKS, fake_program, work
from test_devices import two_gpus  # noqa: F401
from test_training import prepare

from showtell import ShowtellError
from showtell.config.catalog import Catalog
from showtell.config.model import Model
from showtell.errors import Killed, Stopped
from showtell.hardware.devices import CPU, claim_device, claim_devices
from showtell.io.files import read_json
from showtell.model_folder.folder import WEIGHTS, Card
from showtell.nets.build import build_net
from showtell.planning import checks, models
from showtell.stages import train
from showtell.training import phases
from showtell.training.batches import Corpus
from showtell.training.loop import Trainer
from showtell.training.state import read_state
from showtell.training.workers import run_in_processes
from showtell.vision.store import Store

# Unequal parts, with unequal numbers of captions and words; then a step too small to share.
STEPS = [[(0, (0, 1)), (1, (0,)), (2, (1,)), (3, (0,)), (7, (0, 1))], [(5, (0, 1))]]
CASES = [
    ("transformer", "train", {}),
    ("soft", "train", {"mean_over": "captions", "attention_penalty": 0.3}),
    ("hard", "train", {"expectation": 1}),
    ("m2", "scst", {"beam": 3}),
    ("m2", "scst", {"beam": 3, "cross_entropy": 0.5}),
]


def steps_of_each_case(device):
    """For each: its gradients, training curve, objective's state and validation, as lists."""
    corpus = Corpus(**read_json(Path("tokens.json")))
    found = []
    for name, section, recipe in CASES:
        network = NETWORKS[name].model_copy(update={"dropout": 0})
        model = Model(
            extractor="x", network=network, **{section: recipe | {"precision": "float32"}}
        )
        torch.manual_seed(0)
        net = build_net(network, 6, len(corpus.words), None)
        assemble = phases.cross_entropy if section == "train" else phases.self_critical
        phase = assemble(net, Card(settings=model, max_words=5), corpus, Store(Path("store.h5")))
        gradients = []

        def keep_gradient(net=net, gradients=gradients):
            used = [weight.grad.flatten() for weight in net.parameters() if weight.grad is not None]
            gradients.append(torch.cat(used).tolist())

        phase.optimizer.step = keep_gradient
        trainer = Trainer(net, phase, Path("unused"), 1e9)
        for step in STEPS:
            trainer.step(phase.load(step))
        trainer._read_losses()
        baselines = [float(mean) for mean in phase.objective.buffers()]
        found.append((gradients, trainer.at.shown + baselines, phase.validate(net.eval())))
    return found


@pytest.mark.slow
def test_two_processes_give_the_gradient_figures_and_validation_of_one():
    prepare()
    alone = steps_of_each_case(CPU)
    shared = run_in_processes(steps_of_each_case, ["cpu", "cpu"], lambda: None)
    for case, expected, found in zip(CASES, alone, shared, strict=True):
        gradients = torch.tensor(expected[0])
        assert gradients[0].abs().max() > 1e-4, case
        torch.testing.assert_close(torch.tensor(found[0]), gradients, atol=2e-6, rtol=1e-3)
        assert found[1] == pytest.approx(expected[1], rel=1e-4), case
        assert found[2] == expected[2], case


def xe(dataset, processes, epochs=12, **recipe):
    recipe = {"epochs": epochs, "patience": None, "batch": 16, "rate": 0.01} | recipe
    model = Model(extractor="x", network=NETWORKS["m2"], train=recipe)
    files = Path("tokens.json"), Path("store.h5"), None
    train.xe(work(), dataset, "mine", model, *files, "cpu", 0, Path(dataset), processes)
    return Path(dataset, WEIGHTS).read_bytes()


def workers():
    return [p for p in psutil.Process().children() if "spawn_main" in " ".join(p.cmdline())]


def interrupted(run, interrupt):
    """Interrupts the run once it has saved, and returns its error and the saved step."""
    ended = threading.Event()

    def states():
        return list(Path("work/saved/runs/broken").glob("xe/*/state.pt"))

    def watch():
        while not (states() or ended.is_set()):
            time.sleep(0.01)
        if not ended.is_set():
            interrupt()

    watcher = threading.Thread(target=watch)
    watcher.start()
    with pytest.raises(ShowtellError) as failure:
        try:
            run()
        finally:
            ended.set()
            watcher.join()
    assert not workers()
    return failure.value, read_state(states()[0])["position"]["step"]


@pytest.mark.slow
def test_a_killed_process_ends_the_job_and_one_process_goes_on(logs, capfd):
    prepare()
    addresses = set()

    def kill():
        for worker in workers():
            addresses.update(link.laddr.ip for link in worker.net_connections())
        workers()[-1].kill()

    error, step = interrupted(partial(xe, "broken", 2), kill)
    assert isinstance(error, Killed)
    assert re.match(r"training process \d of 2 was killed by SIGKILL", str(error))
    assert "Traceback" not in capfd.readouterr().err
    assert addresses and addresses <= {"127.0.0.1", "::1"}
    xe("broken", 1)
    assert f"going on from step {step}," in logs.text
    assert read_json(Path("broken/history.json"))[-1]["step"] == 12 * 4


@pytest.mark.slow
def test_a_stopped_run_ends_with_the_bytes_of_an_unbroken_one(logs):
    prepare()
    run = partial(xe, "broken", 2)
    error, step = interrupted(run, lambda: os.kill(os.getpid(), signal.SIGTERM))
    assert isinstance(error, Stopped) and f"step {step} is saved" in str(error)
    assert run() == xe("whole", 2)
    assert logs.text.count(f"going on from step {step},") == 1


@pytest.mark.slow
def test_several_processes_go_on_from_one_and_keep_the_best_weights_if_they_diverge(logs):
    prepare()
    xe("set", 1, epochs=1)
    xe("set", 3, epochs=2)
    assert "going on from step 4," in logs.text
    with pytest.raises(ShowtellError, match=r"training stopped: .*Lower train\.rate"):
        xe("set", 2, rate=1e30)
    assert list(Path("work/saved/runs/set").glob("xe/*/diverged.json"))


def jobs_with(processes):
    both = {"train": {"processes": processes}, "scst": {"processes": processes + 1}}
    last = models.scst(Catalog({"models": {"m2-small": both}}), "demo", "m2-small")
    return [last.inputs["origin"], last]


def test_the_number_of_processes_is_in_no_key_or_card():
    for few, many in zip(jobs_with(1), jobs_with(4), strict=True):
        assert (few.key, few.settings_upstream()) == (many.key, many.settings_upstream())
    assert [job.options["processes"] for job in jobs_with(4)] == [4, 5]
    model = Catalog({"models": {"m2": {"train": {"processes": 4}}}}).model("m2")
    assert "processes" not in Card(settings=model, max_words=5).model_dump_json()


def test_a_machine_with_too_few_gpus_is_refused_before_the_run(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", fake_program("nvidia-smi", "echo A100, 580; echo A100, 580"))
    (found,) = checks.gpus_for_processes(jobs_with(2), "auto")
    assert found.status == "problem"
    assert "models.m2-small.scst.processes needs 3 GPUs, and there are 2 here" in found.detail
    assert not checks.gpus_for_processes(jobs_with(2), "cpu")


@pytest.mark.usefixtures("two_gpus")
def test_a_run_waits_until_each_process_has_a_gpu_of_its_own(logs, monkeypatch):
    with ExitStack() as other_job:
        other_job.enter_context(claim_device("cuda"))
        monkeypatch.setattr("time.sleep", lambda _: other_job.close())
        with claim_devices("auto", 2) as devices:
            assert devices == ["cuda:0", "cuda:1"] and "waiting for 2 free GPUs" in logs.text
    with pytest.raises(ShowtellError, match="a GPU for each, but this job has 2"):
        claim_devices("auto", 3).__enter__()
