"""The n best, samples, and the log-probability of a given caption."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import NETWORKS, random_arrays, save_model

from showtell import Captioner, ShowtellError
from showtell.search.sampling import Sampler


def texts(caption):
    return [one.text for one in caption.alternatives]


@settings(max_examples=15)
@given(st.sampled_from(sorted(NETWORKS)), st.integers(0, 999), st.sampled_from([0, 1, 2]))
def test_the_first_of_the_n_best_is_the_plain_caption(network, seed, penalty):
    model = Captioner.load(
        save_model(Path("m"), network, seed=seed, decode={"length_penalty": penalty})
    )
    arrays = random_arrays(seed=seed)
    for plain, many in zip(
        model.caption_features(arrays), model.caption_features(arrays, top=4), strict=True
    ):
        assert [plain.text] == texts(plain) == [many.text] == texts(many)[:1]
        assert len(set(texts(many))) == 4
        ranks = [c.log_prob / (len(c.words) + c.ended) ** penalty for c in many.alternatives]
        assert ranks == pytest.approx(sorted(ranks, reverse=True), abs=1e-5)


def test_a_seed_repeats_its_samples_however_they_are_batched(monkeypatch):
    model, arrays = Captioner.load(save_model(Path("m"))), random_arrays((3,)) * 40

    def drawn(**options):
        return [*map(texts, model.caption_features(arrays, sample=True, top=3, **options))]

    state, first = torch.get_rng_state(), drawn(seed=1)
    monkeypatch.setattr("showtell.captioner.BATCH", 7)
    assert first == drawn(seed=1) != drawn(seed=2)
    assert drawn() != drawn()
    assert len({*map(tuple, first)}) > 30
    assert torch.equal(state, torch.get_rng_state())


def test_captions_are_drawn_as_often_as_their_probability_says():
    model = Captioner.load(save_model(Path("m"), words=("a", "b"), decode={"steps": 1}))
    (array,) = random_arrays((3,))
    (best,) = model.caption_features([array], top=2)
    odds = np.exp([one.log_prob for one in best.alternatives])
    for temperature in (1, 0.3):
        (drawn,) = model.caption_features(
            [array], sample=True, top=1000, seed=0, temperature=temperature
        )
        share = odds[0] ** (1 / temperature) / (odds ** (1 / temperature)).sum()
        assert Counter(texts(drawn))[best.text] / 1000 == pytest.approx(share, abs=0.04)
        assert drawn.log_prob == pytest.approx(best.log_prob)


@pytest.mark.parametrize(("top_p", "shares"), [(0.4, [0, 1, 0]), (0.7, [0, 5 / 8, 3 / 8])])
def test_top_p_keeps_the_fewest_words_that_reach_it(top_p, shares):
    sampler = Sampler(torch.linspace(0.001, 1, 1000)[None, None], [], top_p=top_p)
    words = sampler.select(torch.zeros(1, 1), torch.tensor([[[0.2, 0.5, 0.3]]]).log(), 1000).words
    assert (words[0].bincount(minlength=3) / 1000).tolist() == pytest.approx(shares, abs=0.002)


@pytest.mark.parametrize("name", ["tiny", "tiny-hard", "both", "vectors"])
@pytest.mark.parametrize("options", [{}, {"sample": True, "seed": 0, "temperature": 2}])
def test_log_prob_of_a_written_caption_is_the_searchs(released, name, options):
    model = Captioner.load(f"models/scenes_{name}")
    photos = sorted(Path("source/images").iterdir())[:3]
    captions = model.caption(photos, top=3, **options)
    pairs = [(p, one) for p, c in zip(photos, captions, strict=True) for one in c.alternatives]
    found = model.log_prob([photo for photo, _ in pairs], [one.text for _, one in pairs])
    assert found == pytest.approx([one.log_prob for _, one in pairs], abs=2e-3)


def test_log_prob_reads_text_as_training_did_and_names_unknown_words(released, logs):
    model, photo = Captioner.load("models/scenes_tiny"), "source/images/scene-0000.jpg"
    given = ["a red circle", "A red  circle.", "a red zebra", "a red <unk>"]
    plain, typed, unknown, marked = model.log_prob([photo] * 4, given)
    assert (typed, unknown) == pytest.approx((plain, marked), abs=1e-4)
    assert "as <unk>: zebra" in logs.text
    for wrong in ([""], ["..."], ["a " * 300], ["a", "b"], [None], None):
        with pytest.raises(ShowtellError, match="text"):
            model.log_prob([photo], wrong)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": 6}, "a beam of 5 cannot give the top 6"),
        ({"top": 0}, "top must be"),
        ({"temperature": 0.5}, "for sampling"),
        ({"sample": True, "temperature": 0}, "above 0"),
        ({"sample": True, "top_p": float("nan")}, "at most 1"),
        ({"sample": True, "seed": -1}, "seed must be"),
        ({"sample": True, "must_say": "dog"}, "cannot force"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(ShowtellError, match=message):
        Captioner.load(save_model(Path("m"))).caption_features(random_arrays(), **options)


def test_the_command_gives_alternatives(released, cli):
    command = ("caption", "models/scenes_tiny", "source/images/scene-0000.jpg")
    (line,) = cli(*command, "--top", 3, "--json", "--out", "out.jsonl").lines()
    assert line["alternatives"][0] == {key: line[key] for key in ("caption", "log_prob")}
    assert json.loads(Path("out.jsonl").read_text())["alternatives"] == line["alternatives"]
    assert "1 of 1" in cli(*command, "--top", 3, "--out", "out.jsonl").err
    assert "0 of 1" in cli(*command, "--top", 2, "--out", "out.jsonl").err
    assert "jsonl" in cli(*command, "--top", 3, "--out", "out.csv").err
    drawn = [cli(*command, "--sample", "--top", 7, "--seed", 4).out for _ in range(2)]
    assert (drawn[0].count("\n"), drawn[0]) == (7, drawn[1])
