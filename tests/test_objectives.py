import copy
import itertools
import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import random_images, tiny_net

from showtell.config.model import Scst, Train
from showtell.datasets.words import BOS, EOS, Vocabulary
from showtell.decoding.consensus import RIDGE
from showtell.hardware.devices import CPU
from showtell.hardware.kernels import for_training, mixed_precision
from showtell.metrics.cider import CiderD
from showtell.metrics.tokens import plain_tokens
from showtell.nets.protocol import Captions, Images
from showtell.search.beam import beam_search
from showtell.training.objectives import Batch, CrossEntropy, HardAttention, SelfCritical


def without_dropout(net):
    for layer in net.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0
    return net


def gradient(value, net):
    grads = torch.autograd.grad(
        value, [*net.parameters()], allow_unused=True, materialize_grads=True
    )
    return torch.cat([grad.flatten() for grad in grads])


def test_soft_loss_sums_over_real_words_and_rows_only():
    net, images = tiny_net("soft"), random_images((2, 4))
    captions = [[[4, 5, EOS], [6, EOS]], [[7, EOS]]]
    expected = 0
    for features, rows, its_captions in zip(images.features, (2, 4), captions, strict=True):
        for caption in its_captions:
            state = net.start(Images.pad([features[:rows].numpy()]), explain=True)
            steps = [net.step(state, torch.tensor([[w]])) for w in [BOS, *caption[:-1]]]
            expected -= sum(step.log_probs[0, 0, w] for step, w in zip(steps, caption, strict=True))
            expected += (
                0.33 * ((1 - sum(step.explanation["attention"] for step in steps)) ** 2).sum()
            )
    objective = CrossEntropy(Train(attention_penalty=0.33, mean_over="captions"))
    loss = objective(net, Batch([], images, Captions.pad(captions))).loss
    torch.testing.assert_close(loss, expected / 3)


def one_path(net, rows, caption, path):
    """log p(y|s,a), log p(s|a) and the summed entropies. A place of None is the expectation."""
    state, likelihood, prior, entropy = net.start(Images.pad([rows.numpy()])), 0, 0, 0
    annotations, keys, h, c = state.rows[0], state.keys[0], state.hidden[0, 0], state.cell[0, 0]
    for before, word, place in zip([BOS, *caption[:-1]], caption, path, strict=True):
        gates, query, _ = net.from_hidden(h).split(net.parts)
        alpha = (torch.tanh(keys + query) @ net.energy).softmax(0)
        z = alpha @ annotations if place is None else annotations[place]
        embedded = net.words.table.weight[before]
        i, f, o, g = (gates + net.from_word(embedded) + net.from_context(z)).chunk(4)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        likelihood += net._logits(embedded, h, z).log_softmax(0)[word]
        prior += 0 if place is None else alpha[place].log()
        entropy -= (alpha * alpha.log()).sum()
    return likelihood, prior, entropy


@pytest.mark.parametrize(("expectation", "entropy"), [(0, 0), (0.5, 0.3)])
def test_hard_attentions_mean_gradient_is_the_gradient_of_its_bound(expectation, entropy):
    net, images, caption = tiny_net("hard", words=6), random_images((3,)), [4, 5, EOS]
    rows = images.features[0]
    paths = [one_path(net, rows, caption, path) for path in itertools.product(range(3), repeat=3)]
    bound = sum(p.exp() * y + entropy * p.exp().detach() * h for y, p, h in paths)
    y, _, h = one_path(net, rows, caption, [None] * 3)
    exact = gradient((1 - expectation) * bound + expectation * (y + entropy * h), net)

    def sampled(reinforce):
        torch.manual_seed(0)
        settings = Train(
            reinforce=reinforce, entropy=entropy, expectation=expectation, mean_over="captions"
        )
        objective = HardAttention(settings)
        objective.baseline.fill_(-6)
        many = Images(*(x.expand(20_000, *x.shape[1:]) for x in images))
        batch = Batch([], many, Captions.pad([[caption] * 2] * 20_000))
        return -gradient(objective(net, batch).loss, net)

    error = (sampled(1) - exact).norm() / exact.norm()
    assert error < 0.015
    assert (sampled(0) - exact).norm() / exact.norm() > 4 * error  # the REINFORCE term matters here


def test_the_baseline_moves_a_tenth_of_the_way():
    net, images, captions = tiny_net("hard"), random_images((3,)), Captions.pad([[[4, EOS]]])
    objective = HardAttention(Train(expectation=1))
    objective.baseline.fill_(-2)
    objective(net, Batch([], images, captions))
    likelihood = one_path(net, images.features[0], [4, EOS], [None] * 2)[0]
    torch.testing.assert_close(objective.baseline, 0.9 * -2 + 0.1 * likelihood.detach())


VOCABULARY = Vocabulary("a dog cat runs sits on grass".split())
REFERENCES = {"x": ["a dog runs on grass", "dog runs"], "y": ["a cat sits"], "z": ["cat on a dog"]}


@pytest.mark.parametrize("name", ["soft", "m2"])
def test_self_critical_gradient_is_the_papers(name):
    net, images = without_dropout(tiny_net(name)), random_images()
    objective = SelfCritical(Scst(beam=4), 5, VOCABULARY, REFERENCES)
    found = gradient(objective(net, Batch(list("xyz"), images, None)).loss, net)

    expected = 0
    beams = beam_search(net, images, count=3, device=CPU, beam=4, steps=5, n_best=4)
    for i, (image, beam) in enumerate(zip("xyz", beams, strict=True)):
        rewards = objective.rewards(image, [one.ids for one in beam])
        for one, reward in zip(beam, rewards, strict=True):
            alone = Images(*(x[i : i + 1] for x in images))
            log_probs = net(alone, Captions.pad([[one.ids]])).logits.log_softmax(-1)
            log_p = log_probs[range(len(one.ids)), one.ids].sum()
            expected -= (reward - np.mean(rewards)) * log_p / 4 / 3 / 20
    assert found.norm() > 1e-3
    torch.testing.assert_close(found, gradient(expected, net), atol=1e-5, rtol=1e-3)


def test_drawn_captions_give_the_gradient_of_the_expected_reward():
    """Captions of one word, so that the expectation is a short sum."""
    net, images, words = without_dropout(tiny_net("m2")), random_images(), range(4, len(VOCABULARY))
    objective = SelfCritical(Scst(beam=1000, temperature=2), 1, VOCABULARY, REFERENCES)
    found = gradient(objective(net, Batch(list("xyz"), images, None)).loss, net)
    first = net(images, Captions.pad([[[EOS]]] * 3)).logits[:, 4:]
    rewards = torch.tensor([objective.rewards(image, [[w] for w in words]) for image in "xyz"])
    expected = gradient(-((first / 2).softmax(1) * rewards).sum() / 3 / 20, net)
    assert (found - expected).norm() < 0.15 * expected.norm()


def test_drawn_captions_move_no_probability_to_words_that_cannot_be_drawn():
    net, batch = tiny_net("m2"), Batch(list("xyz"), random_images(), None)
    SelfCritical(Scst(temperature=1), 5, VOCABULARY, REFERENCES)(net, batch).loss.backward()
    moved = net.words.output.weight.grad.abs().sum(1) > 0
    assert moved.tolist() == [False] * 3 + [True] * (len(moved) - 3)


def test_the_references_loss_joins_the_self_critical_one_by_its_weight():
    net, images = without_dropout(tiny_net("m2")), random_images()
    references = [[4, 5, EOS], [6, EOS], [7, EOS]]
    batch = Batch(list("xyz"), images, Captions.pad([[ids] for ids in references]))
    alone, mixed = (
        gradient(
            SelfCritical(Scst(cross_entropy=w), 5, VOCABULARY, REFERENCES)(net, batch).loss, net
        )
        for w in (0, 0.3)
    )
    expected = 0
    for i, ids in enumerate(references):
        logits = net(Images(*(x[i : i + 1] for x in images)), Captions.pad([[ids]])).logits
        expected -= 0.3 * logits.log_softmax(-1)[range(len(ids)), ids].sum() / 7
    torch.testing.assert_close(mixed - alone, gradient(expected, net), atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("name", ["soft", "m2"])
@pytest.mark.parametrize("stage", ["xe", "scst"])
def test_mixed_precision_on_the_fast_kernels_gives_the_plain_gradient(name, stage):
    # Room for every caption of one word, so that rounding cannot change the beam.
    reward = SelfCritical(Scst(beam=len(VOCABULARY)), 1, VOCABULARY, REFERENCES)
    objective = CrossEntropy(Train(label_smoothing=0.1)) if stage == "xe" else reward
    batch = Batch(list("xyz"), random_images(), Captions.pad([[[4, 5, EOS]], [[6, EOS]], [[7]]]))
    plain = without_dropout(tiny_net(name))
    fast = for_training(copy.deepcopy(plain), CPU)
    with mixed_precision(CPU, "bfloat16"):
        loss = objective(fast, batch).loss
    expected = gradient(objective(plain, batch).loss, plain)
    assert 0 < (gradient(loss, fast) - expected).norm() < 0.1 * expected.norm()


def test_only_a_reward_with_the_end_token_prefers_a_whole_caption():
    ended, cut = (
        [*VOCABULARY.encode(["a", "cat", "sits"]), EOS],
        VOCABULARY.encode(["a", "cat", "sits"]),
    )
    ours = SelfCritical(Scst(), 5, VOCABULARY, REFERENCES).rewards("y", [ended, cut])
    theirs = SelfCritical(Scst(reward_end=False), 5, VOCABULARY, REFERENCES).rewards(
        "y", [ended, cut]
    )
    assert ours[0] > ours[1]
    assert theirs[0] == theirs[1]


def test_a_reward_with_captions_as_documents_is_the_m2_authors():
    """The values are from their `Cider`, built from the training captions as in their train.py."""
    settings = Scst(reward_end=False, reward_documents="captions")
    beam = [VOCABULARY.encode(text.split()) for text in ("a dog runs", "a cat on grass")]
    rewards = SelfCritical(settings, 5, VOCABULARY, REFERENCES).rewards("x", beam)
    assert rewards == pytest.approx([3.77861, 1.46905], abs=1e-5)


def assert_reward_is_cider(captions, references):
    from pycocoevalcap.cider.cider import Cider

    expected = Cider().compute_score(
        dict(enumerate(references)), {i: [c] for i, c in enumerate(captions)}
    )
    split = [[reference.split() for reference in group] for group in references]
    cider = CiderD(split)
    found = [cider.scores([c.split()], group)[0] for c, group in zip(captions, split, strict=True)]
    np.testing.assert_allclose(found, expected[1], atol=1e-6, rtol=0)


sentences = st.lists(st.sampled_from("abcd"), min_size=1, max_size=8).map(" ".join)


@given(
    st.lists(
        st.tuples(sentences | st.just(""), st.lists(sentences, min_size=1, max_size=3)), min_size=1
    )
)
def test_the_reward_is_pycocoevalcaps_cider_d(images):
    assert_reward_is_cider(*zip(*images, strict=True))


@pytest.mark.slow
def test_the_reward_is_pycocoevalcaps_cider_d_on_real_captions(data):
    predictions = json.loads((data / "scoring/magic/predictions.json").read_text())
    references = {one["image_id"]: [] for one in predictions}
    for one in json.loads((data / "scoring/magic/references.json").read_text())["annotations"]:
        references[one["image_id"]].append(one["caption"])
    captions = plain_tokens(one["caption"] for one in predictions)
    assert_reward_is_cider(captions, [*map(plain_tokens, references.values())])


def test_the_neighbours_reward_is_their_weighted_cider_with_the_photos_own_left_out():
    embeddings = np.array([[1, 0.1, 0], [0, 1, 0.3], [0.8, 0, 1]], np.float32)
    beam = [VOCABULARY.encode(text.split()) for text in ("a cat sits", "dog runs", "cat on a dog")]
    settings = Scst(reward_end=False, neighbours=0.75)
    objective = SelfCritical(settings, 5, VOCABULARY, REFERENCES, embeddings=embeddings)
    plain = SelfCritical(Scst(reward_end=False), 5, VOCABULARY, REFERENCES)
    x, y, z = (np.array(plain.rewards(name, beam)) for name in "xyz")
    own, *others = objective.consensus.embeddings.numpy()
    system = np.vstack([np.transpose(others), RIDGE**0.5 * np.eye(2)])
    weights = np.linalg.lstsq(system, np.append(own, [0, 0]), rcond=None)[0]
    assert abs(weights).min() > 0.01
    expected = 0.25 * x + 0.75 * (weights[0] * y + weights[1] * z)
    assert objective.rewards("x", beam) == pytest.approx(expected, abs=1e-4)


def test_a_lone_photo_gets_no_reward_from_neighbours():
    alone = {"x": REFERENCES["x"]}
    objective = SelfCritical(Scst(neighbours=1), 5, VOCABULARY, alone, embeddings=np.ones((1, 3)))
    assert objective.rewards("x", [[4, 5, EOS]]) == [0]
