import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import NETWORKS, random_images, tiny_net

from showtell.config.model import Constraints
from showtell.datasets.words import BOS, EOS, PAD, UNK
from showtell.hardware.devices import CPU
from showtell.nets.protocol import Captions, Images
from showtell.search.beam import beam_search
from showtell.search.constraints import Constrained
from showtell.search.ensemble import Ensemble
from showtell.search.phrases import detected_phrases, forms

WORDS, STEPS = (4, 5, 6), 4
EVERY_CAPTION = [
    [*words, EOS][:STEPS]
    for n in range(1, STEPS + 1)
    for words in itertools.product(WORDS, repeat=n)
]
names, seeds = st.sampled_from(sorted(NETWORKS)), st.integers(0, 10_000)


def search(net, images, count=3, **options):
    return beam_search(net, images, count=count, device=CPU, **{"steps": STEPS} | options)


@torch.no_grad()
def log_probs(net, images, captions):
    """[images, captions], by the teacher-forced pass."""
    batch = Captions.pad([captions] * len(images.mask))
    picked = net(images, batch).logits.log_softmax(-1).gather(1, batch.targets[:, None])
    return batch.unpack(picked[:, 0]).sum(2)


@given(names, seeds)
def test_beam_one_is_greedy(name, seed):
    net, images = tiny_net(name, seed=seed), random_images((4,), seed)
    state, said = net.start(images), [BOS]
    while len(said) <= 8 and said[-1] != EOS:
        scores = net.step(state, torch.tensor([[said[-1]]])).log_probs[0, 0].detach()
        scores[[UNK, PAD, BOS] + [EOS] * (len(said) == 1)] = -torch.inf
        said.append(int(scores.argmax()))
    assert search(net, images, count=1, beam=1, steps=8)[0][0].ids == said[1:]


@given(names, seeds, st.sampled_from([0, 1]))
def test_a_wide_beam_equals_exhaustive_search(name, seed, penalty):
    net, images = tiny_net(name, words=7, seed=seed), random_images(seed=seed)
    exact = log_probs(net, images, EVERY_CAPTION)
    normalized = exact / torch.tensor([len(caption) for caption in EVERY_CAPTION]) ** penalty
    found = search(net, images, beam=len(EVERY_CAPTION), length_penalty=penalty)
    for (best,), scores, ranks in zip(found, exact, normalized, strict=True):
        assert ranks[EVERY_CAPTION.index(best.ids)] == pytest.approx(float(ranks.max()), abs=1e-4)
        assert best.log_prob == pytest.approx(
            float(scores[EVERY_CAPTION.index(best.ids)]), abs=1e-4
        )


@given(names, seeds, st.sampled_from([0, 1]), st.integers(2, 9))
def test_the_n_best_are_those_of_exhaustive_search(name, seed, penalty, n):
    net, images = tiny_net(name, words=7, seed=seed), random_images(seed=seed)
    lengths = torch.tensor([len(caption) for caption in EVERY_CAPTION])
    exact = log_probs(net, images, EVERY_CAPTION) / lengths**penalty
    found = search(net, images, beam=len(EVERY_CAPTION), length_penalty=penalty, n_best=n)
    for best, scores in zip(found, exact, strict=True):
        ours = scores[[EVERY_CAPTION.index(one.ids) for one in best]]
        torch.testing.assert_close(ours, scores.topk(n).values, atol=1e-4, rtol=0)


@pytest.mark.slow
@given(names, seeds, st.integers(1, 5))
def test_leaving_the_batch_early_changes_no_caption(name, seed, beam):
    net, images = tiny_net(name, words=8, seed=seed), random_images((3, 5, 1, 2, 5), seed)
    batched = search(net, images, count=5, beam=beam, steps=7, explain=True)
    for i, (best,) in enumerate(batched):
        one = Images(images.features[i : i + 1], images.mask[i : i + 1])
        (whole_beam,) = search(net, one, count=1, beam=beam, steps=7, n_best=beam)
        assert best.ids == whole_beam[0].ids
        assert [h.log_prob for h in whole_beam] == sorted(
            (h.log_prob for h in whole_beam), reverse=True
        )
        state = net.start(one, explain=True)
        replayed = [
            net.step(state, torch.tensor([[w]])).explanation["attention"]
            for w in [BOS, *best.ids[:-1]]
        ]
        torch.testing.assert_close(
            best.explanation["attention"], torch.cat(replayed)[:, 0], atol=1e-4, rtol=0
        )


def test_when_no_beam_ends_the_best_unfinished_caption_is_returned():
    net = tiny_net("soft")
    net.words.output.bias.data[EOS] = -1000
    found = search(net, random_images(), beam=3)
    assert [len(best.ids) for (best,) in found] == [STEPS] * 3
    assert all(EOS not in best.ids for (best,) in found)


def test_an_ensemble_averages_log_probabilities_over_different_features():
    nets = [tiny_net("soft", words=7), tiny_net("m2", words=7)]
    images = [random_images(), random_images((2, 2, 7), seed=1)]
    exact = sum(log_probs(n, i, EVERY_CAPTION) for n, i in zip(nets, images, strict=True)) / 2
    found = search(Ensemble(nets), images, beam=len(EVERY_CAPTION))
    assert [best.ids for (best,) in found] == [EVERY_CAPTION[i] for i in exact.argmax(1)]
    assert [best.log_prob for (best,) in found] == pytest.approx(exact.amax(1).tolist(), abs=1e-4)


phrases = st.lists(st.sampled_from(WORDS), min_size=1, max_size=3).map(tuple)
constraints = st.lists(st.lists(phrases, min_size=1, max_size=2), max_size=3)


@given(names, seeds, st.lists(constraints, min_size=3, max_size=3), st.integers(1, 3))
def test_constrained_search_equals_exhaustive_search(name, seed, wanted, needed):
    net, images = tiny_net(name, words=7, seed=seed), random_images(seed=seed)
    selector = Constrained(wanted, needed, [UNK], CPU)
    found = search(net, images, beam=len(EVERY_CAPTION), selector=selector)
    for (best,), scores, its_own in zip(
        found, log_probs(net, images, EVERY_CAPTION), wanted, strict=True
    ):

        def met(caption, its_own=its_own):
            spans = {tuple(caption[i:j]) for i in range(STEPS) for j in range(i + 1, STEPS + 1)}
            return min(needed, sum(bool(spans & set(options)) for options in its_own))

        most, score = max(zip(map(met, EVERY_CAPTION), scores.tolist(), strict=True))
        assert (met(best.ids), best.log_prob) == (most, pytest.approx(score, abs=1e-4))


def test_constraints_come_from_the_best_distinct_classes():
    classes = ["person", "dog", "dog", "bench", "kite", "bus", "cat"]
    scores = [0.99, 0.7, 0.9, 0.8, 0.4, 0.6, 0.55]
    detections = {"classes": [name.encode() for name in classes], "scores": scores}
    assert [*detected_phrases([detections], Constraints(detector="detr"))] == [
        "dog",
        "bench",
        "bus",
    ]
    assert forms("Wine Glass") == [("wine", "glass"), ("wine", "glasses")]
    assert forms("knife")[1] == ("knives",)
