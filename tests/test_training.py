import errno
import json
import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import NETWORKS, save_store, work
from torch.utils.tensorboard import RecordWriter

from showtell import Captioner, ShowtellError
from showtell.config.layers import merge
from showtell.config.model import Model, Scst, Text, Train
from showtell.io.files import write_json
from showtell.model_folder.folder import WEIGHTS, ModelFolder
from showtell.model_folder.weights import load_net
from showtell.stages import tokens, train
from showtell.training import loop, objectives
from showtell.training.batches import Batcher, Corpus, length_buckets
from showtell.training.schedule import learning_rate

pytestmark = pytest.mark.usefixtures("logs")
THINGS = ["dog", "cat", "bird", "fish"]


def features_of(number, seed=0):
    return np.eye(6)[number % 4] * 3 + np.random.default_rng(seed).normal(
        0, 0.1, (2 + number % 3, 6)
    )


def prepare(things=THINGS, origin=None):
    """Each image's features say which of four things it shows."""
    items = [
        {
            "name": str(i),
            "split": "train" if i < 32 else "val",
            "captions": [f"A {things[i % 4]}.", f"a {things[i % 4]} is here"],
        }
        for i in range(40)
    ]
    write_json(Path("captions.json"), {"images": items})
    text = Text(min_count=1, max_words="auto")
    tokens.run("set", text, "en", origin, Path("captions.json"), Path("tokens.json"))
    save_store(Path("store.h5"), {str(i): features_of(i, i) for i in range(40)})


def xe(out, network="m2", save_seconds=1e9, vectors=None, name="mine", **changes):
    recipe = {"epochs": 3, "batch": 16, "rate": 0.01, "average": 0.9, "precision": "float32"}
    settings = {"extractor": "x", "network": NETWORKS[network].model_dump(), "train": recipe}
    settings = Model(**merge(settings, changes))
    files = Path("tokens.json"), Path("store.h5"), vectors
    train.xe(work(), out, name, settings, *files, "cpu", save_seconds, Path(out))
    return Path(out, WEIGHTS).read_bytes()


def scst(out, origin, save_seconds=1e9, **changes):
    settings = Scst(**{"epochs": 2, "batch": 8, "beam": 3, "rate": 0.003} | changes)
    files = Path(origin), Path("tokens.json"), Path("store.h5")
    train.scst(work(), out, "mine", settings, *files, "cpu", save_seconds, Path(out))
    return Path(out, WEIGHTS).read_bytes()


def subjects(model):
    captions = Captioner.load(model).caption_features([features_of(i, 99) for i in range(4)])
    return [caption.words[1] for caption in captions]


@pytest.mark.parametrize(
    ("network", "recipe"),
    [
        ("m2", {"precision": "auto"}),
        (
            "soft",
            {"batching": "length", "attention_penalty": 0.1, "select_by": "bleu", "rate": 0.03},
        ),
        ("soft", {"optimizer": "rmsprop", "mean_over": "captions", "rate": 0.003}),
        ("hard", {"batching": "caption", "samples": 2, "reinforce": 0.05, "rate": 0.03}),
    ],
)
def test_training_learns_to_look(network, recipe):
    prepare()
    learnable = {"dropout": 0.05, **NETWORKS[network].only("kind")}
    settings = NETWORKS[network].model_dump() | learnable
    recipe = {"epochs": 25, "patience": None} | recipe
    model = Model(extractor="x", network=settings, train={"batch": 16, "rate": 0.01} | recipe)
    files = Path("tokens.json"), Path("store.h5"), None
    train.xe(work(), "set", "mine", model, *files, "cpu", 1e9, Path("model"))
    assert subjects("model") == THINGS


def test_one_seed_gives_one_result():
    prepare()
    assert xe("a") == xe("b") != xe("c", seed=1)


def interrupted(monkeypatch, run, steps):
    """Kills the run just after each of these steps, before it can save, and starts it again."""
    real, pending = loop.Trainer.step, list(steps)

    def step(self, batch):
        real(self, batch)
        if pending and self.at.step == pending[0]:
            pending.pop(0)
            raise KeyboardInterrupt

    monkeypatch.setattr(loop.Trainer, "step", step)
    for _ in steps:
        with pytest.raises(KeyboardInterrupt):
            run()
    return run()


@pytest.mark.parametrize("save_seconds", [0, 1e9])
@pytest.mark.parametrize("network", ["m2", "hard"])
def test_a_resumed_run_ends_with_the_same_bytes(monkeypatch, caplog, network, save_seconds):
    prepare()
    whole = xe("whole", network)
    assert (
        interrupted(monkeypatch, lambda: xe("broken", network, save_seconds), [3, 5, 10]) == whole
    )
    assert f"going on from step {8 if save_seconds else 9}," in caplog.text
    assert ModelFolder.open("broken").history == ModelFolder.open("whole").history


def test_resumed_self_critical_training_ends_with_the_same_bytes(monkeypatch):
    prepare()
    start = xe("xe", train={"epochs": 1})
    whole = scst("whole", "xe")
    assert whole != start
    assert interrupted(monkeypatch, lambda: scst("broken", "xe", 0), [2, 7]) == whole


def after_step(monkeypatch, number, action):
    real = loop.Trainer.step

    def step(self, batch):
        real(self, batch)
        if self.at.step == number:
            action(self)

    monkeypatch.setattr(loop.Trainer, "step", step)


def test_sigterm_saves_the_very_step(monkeypatch, caplog):
    prepare()
    whole = xe("whole")
    after_step(monkeypatch, 6, lambda _: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(ShowtellError, match="step 6 is saved"):
        xe("broken")
    assert xe("broken") == whole
    assert "going on from step 6," in caplog.text


def test_the_average_follows_its_formula(monkeypatch):
    prepare()
    seen = []
    real = loop.Trainer.step

    def step(self, batch):
        before = self.averaged.stem[0].bias.detach().clone()
        real(self, batch)
        decay = min(0.5, self.at.step / (self.at.step + 9))
        expected = decay * before + (1 - decay) * self.net.stem[0].bias
        torch.testing.assert_close(self.averaged.stem[0].bias, expected)
        seen.append(decay)

    monkeypatch.setattr(loop.Trainer, "step", step)
    xe("model", train={"average": 0.5})
    assert (seen[0], seen[-1]) == (0.1, 0.5)


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_full_disk_under_tensorboard_is_one_error_and_no_threads_traceback(monkeypatch):
    def write(self, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    prepare()
    after_step(monkeypatch, 1, lambda _: monkeypatch.setattr(RecordWriter, "write", write))
    with pytest.raises(OSError, match="No space left"):
        xe("model")


def test_a_nan_loss_names_its_step_and_keeps_the_best_weights(monkeypatch):
    prepare()
    after_step(monkeypatch, 6, lambda trainer: trainer.net.stem[0].bias.data.fill_(torch.nan))
    with pytest.raises(ShowtellError, match="loss became nan at step 7") as error:
        xe("model")
    (best,) = Path("work").rglob("best")
    assert str(best) in str(error.value)
    assert all(p.isfinite().all() for p in load_net(ModelFolder.open(best)).parameters())
    assert not Path("model").exists()
    monkeypatch.delattr(loop.Trainer, "step")  # a resubmitted job trains no more
    with pytest.raises(ShowtellError, match=r"nan at step 7.*delete .*diverged\.json"):
        xe("model")


def test_the_attention_penalty_is_refused_for_a_mesh_that_is_fine_tuned():
    prepare()
    xe("mesh", train={"epochs": 1})
    with pytest.raises(ShowtellError, match="the network of mesh takes no"):
        xe("tuned", "soft", init_from="mesh", train={"attention_penalty": 0.1})


def test_a_collapsing_reward_stops_the_run(monkeypatch):
    prepare()
    xe("xe", train={"epochs": 8})
    monkeypatch.setattr(loop, "CHECK_STEPS", 2)
    useless = lambda self, name, beam: [0.0] * len(beam)  # noqa: E731
    after_step(
        monkeypatch, 4, lambda _: monkeypatch.setattr(objectives.SelfCritical, "rewards", useless)
    )
    with pytest.raises(ShowtellError, match=r"reward collapsed .* at step 6"):
        scst("model", "xe")


def test_a_falling_reward_is_warned_of(monkeypatch, caplog):
    prepare()
    xe("xe")
    for out, rewards in (("rising", [0.9, 1.15, 1.14]), ("falling", [1.0, 1.15, 0.91])):
        each = iter(np.repeat(rewards, 32))  # an epoch has 32 images
        given = lambda self, name, beam, each=each: [float(next(each))] * len(beam)  # noqa: E731
        monkeypatch.setattr(objectives.SelfCritical, "rewards", given)
        scst(out, "xe", epochs=3)
        assert ("reward fell from 1.150" in caplog.text) == (out == "falling")


def test_self_critical_training_never_publishes_a_worse_model():
    prepare()
    start = xe("xe", train={"epochs": 12})
    assert scst("ruined", "xe", rate=1.0, epochs=1) == start


def test_early_stopping_counts_epochs_without_a_gain():
    prepare()
    xe("model", train={"epochs": 50, "patience": 2, "rate": 1e-12})
    assert [entry["epoch"] for entry in ModelFolder.open("model").history] == [1, 2, 3]


def test_changed_captions_start_afresh_and_say_why(caplog):
    prepare()
    xe("model")
    prepare([*THINGS[:3], "horse"])
    xe("model")
    assert "starting afresh" in caplog.text
    assert "differs in captions\n" in caplog.text


def test_only_the_same_models_runs_are_compared(caplog):
    prepare()
    xe("model", train={"epochs": 1})
    xe("model", name="another", train={"epochs": 2})
    shutil.copytree("model", "first")
    for rate in (0.1, 0.2):
        xe("model", name="tuned", init_from="first", train={"epochs": 1, "rate": rate})
    assert "afresh" not in caplog.text
    assert re.findall("fine-tuning again.*differs in (.*)", caplog.text) == ["train.rate"]


def test_taking_out_a_setting_that_had_no_effect_trains_nothing(computed):
    prepare()
    first = xe("model", train={"epochs": 1, "reinforce": 0.1})
    assert xe("model", train={"epochs": 1}) == first
    shutil.copytree("model", "first")
    tuned = xe("model", "transformer", init_from="first", train={"epochs": 1})
    assert xe("model", init_from="first", train={"epochs": 1}) == tuned
    assert computed == ["xe", "xe"]


def test_too_few_positions_are_refused_before_training():
    prepare()  # the longest caption has four words
    network = NETWORKS["m2"].model_dump()
    with pytest.raises(ShowtellError, match=r"positions for 4 .*text\.max_words needs 5"):
        train_with(network | {"positions": 5})
    train_with(network | {"positions": 6})
    with pytest.raises(ShowtellError, match=r"positions for 5 .*scst\.steps needs 6"):
        scst("tuned", "model", steps=6)


def train_with(network):
    settings = Model(extractor="x", network=network, train={"epochs": 1})
    files = Path("tokens.json"), Path("store.h5"), None
    train.xe(work(), "set", "mine", settings, *files, "cpu", 1e9, Path("model"))


def test_newer_training_state_is_refused(monkeypatch):
    prepare()
    after_step(monkeypatch, 2, lambda _: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(ShowtellError):
        xe("model")
    (state,) = Path("work").rglob("state.pt")
    torch.save(torch.load(state) | {"format": 2}, state)
    with pytest.raises(ShowtellError, match="format 2"):
        xe("model")


def test_a_damaged_state_falls_back_to_the_one_before_or_says_what_to_delete(monkeypatch, caplog):
    prepare()
    whole, real = xe("whole"), loop.Trainer.step

    def stop(self, batch):
        if self.at.epoch == 2:
            raise KeyboardInterrupt
        real(self, batch)

    for name, damaged in (("one", "state.pt"), ("both", "state*.pt")):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(loop.Trainer, "step", stop)
            xe(name)
        for file in Path("work/saved/runs", name).rglob(damaged):
            data = bytearray(file.read_bytes())
            for place in range(len(data) // 2, len(data) // 2 + 300):
                data[place] ^= 1
            file.write_bytes(data)
    assert xe("one") == whole
    assert "the state before it is used" in caplog.text
    with pytest.raises(ShowtellError, match=r"delete (work.*state\.pt)\.$") as error:
        xe("both")
    Path(str(error.value).split()[-1][:-1]).unlink()
    assert xe("both") == whole


def test_fine_tuning_never_publishes_a_worse_model(caplog):
    prepare()
    first = xe("first", train={"epochs": 12, "patience": None})
    prepare(origin="first")
    assert xe("tuned", init_from="first", train={"rate": 3.0, "epochs": 1}) == first
    assert "no xe epoch beat the weights that it began with" in caplog.text


def test_fine_tuning_keeps_known_words_and_adds_new_ones():
    prepare()
    xe("first", train={"epochs": 10})
    prepare([*THINGS[:3], "horse"], origin="first")
    xe("barely", "soft", init_from="first", train={"epochs": 1, "rate": 1e-12})
    old, new = ModelFolder.open("first"), ModelFolder.open("barely")
    assert new.vocabulary.words == [*old.vocabulary.words, "horse"]
    torch.testing.assert_close(
        load_net(new).words.table.weight[:-1], load_net(old).words.table.weight
    )
    xe("tuned", init_from="first", train={"epochs": 10})
    assert subjects("tuned") == [*THINGS[:3], "horse"]


def test_frozen_vectors_let_a_model_say_a_word_that_it_never_saw():
    prepare()
    rng = np.random.default_rng(0)
    words = [*THINGS, "a", "is", "here", "zebra"]
    lines = [" ".join([word, *map(str, rng.normal(size=12))]) for word in words]
    Path("glove.txt").write_text("\r\n".join(["8 12", *lines]), encoding="utf-8-sig")
    Path("receipt.json").write_text(
        json.dumps({"vectors_source": "glove.txt", "vectors_sha256": None})
    )
    xe("model", vectors=Path("receipt.json"), train={"epochs": 12})
    assert subjects("model") == THINGS
    folder = ModelFolder.open("model")
    dog = np.array(lines[0].split()[1:], np.float32)
    stored = load_net(folder).words.vectors.weight[folder.vocabulary.ids["dog"]]
    np.testing.assert_allclose(stored, 5 * dog / np.linalg.norm(dog), atol=1e-5)
    model = Captioner.load("model")
    assert "zebra" in model.caption_features([features_of(0)], must_say=["zebra"])[0].words
    with pytest.raises(ShowtellError, match="cannot say 'okapi'"):
        model.caption_features([features_of(0)], must_say=["okapi"])


def test_a_grid_is_read_whole_where_regions_are_cut():
    prepare()
    arrays = {str(i): np.ones((60, 6)) for i in range(40)}
    for kind, rows in (("detector", 50), ("backbone", 60)):
        save_store(Path("store.h5"), arrays, {"name": "x", "settings": {kind: "x"}})
        xe(kind, train={"epochs": 1})
        (caption,) = Captioner.load(kind).caption_features([arrays["0"]], attention=True)
        assert caption.attention.shape[1] == rows


def test_an_unmasked_network_on_a_backbone_opens():
    prepare()
    arrays = {str(i): np.ones((20, 6)) for i in range(40)}
    save_store(Path("store.h5"), arrays, {"name": "x", "settings": {"backbone": "x"}})
    xe("model", "unmasked", train={"epochs": 1})
    (caption,) = Captioner.load("model").caption_features([arrays["0"]], attention=True)
    assert caption.attention.shape[1] == 20


def test_the_noam_rate_is_the_papers():
    rate = learning_rate(Train(schedule="noam", rate=1, warmup=10_000), total=10**6, width=512)
    assert [rate(100), rate(10_000), rate(40_000)] == pytest.approx(
        [4.419e-6, 4.419e-4, 2.21e-4], rel=1e-3
    )


def test_the_self_critical_rate_falls_over_the_whole_stage(monkeypatch):
    prepare()
    xe("model")
    rates, real = [], loop.Trainer.step

    def step(self, batch):
        real(self, batch)
        rates.append(self.phase.optimizer.param_groups[0]["lr"])

    monkeypatch.setattr(loop.Trainer, "step", step)
    scst("tuned", "model", schedule="cosine", cross_entropy=0.1)  # 2 epochs of 4 steps
    assert rates == pytest.approx(0.003 * np.cos(np.linspace(0, np.pi / 2, 9)[:-1]) ** 2)


lengths = st.lists(st.lists(st.integers(1, 6), min_size=1, max_size=13), min_size=2, max_size=12)


@given(
    lengths, st.sampled_from(["image", "length", "caption"]), st.integers(1, 20), st.integers(0, 99)
)
def test_an_epoch_holds_each_caption_once(lengths, batching, batch, seed):
    captions = [[[4] * length for length in image] for image in lengths]
    names = [str(i) for i in range(len(lengths))]
    corpus = Corpus([], 6, "en", names, captions, length_buckets(captions), {}, [])
    batcher = Batcher(corpus, names[1:], batching, batch, seed)  # the first image was skipped
    steps = [[(i, n) for i, numbers in plan for n in numbers] for plan in batcher.epoch(3)]
    expected = [(i, n) for i, image in enumerate(lengths) for n in range(len(image)) if i]
    assert sorted(pair for step in steps for pair in step) == expected
    assert len(steps) == len(batcher)
    assert batcher.epoch(3) == Batcher(corpus, names[1:], batching, batch, seed).epoch(3)
    if batching != "image":
        assert max(map(len, steps)) <= batch
    if batching == "length":
        assert all(len({lengths[i][n] for i, n in step}) == 1 for step in steps)
