import copy

import pytest
import torch
from support import NETWORKS, random_images, tiny_net
from torch import nn

from showtell.config.catalog import Catalog
from showtell.datasets.words import BOS, EOS
from showtell.hardware.devices import CPU
from showtell.hardware.kernels import additive_energy, for_inference, for_training
from showtell.nets.build import build_net
from showtell.nets.protocol import Captions, Images

CAPTIONS = [[[4, 5, 6, 7, EOS], [8, EOS]], [[9, EOS]], [[5, 5, 4], [10, 4, EOS]]]
every_network = pytest.mark.parametrize("name", NETWORKS)


def test_paper_size_m2_has_the_published_number_of_parameters():
    with torch.device("meta"):
        net = build_net(Catalog().model("m2").network, features=2048, words=10_201)
    assert sum(p.numel() for p in net.parameters() if p.requires_grad) == 38_411_264


def test_m2_papers_positions_are_as_large_beside_its_words_as_the_authors():
    """Their initialiser gives Xavier values to a table of 55 positions and one of 10,201 words."""
    layers = {"encoder_layers": 1, "decoder_layers": 1}
    net = build_net(Catalog().model("m2-paper").network.model_copy(update=layers), 8, 10_201)
    ratio = net.positions.std() / (net.word_scale * net.words.table.weight.detach().std())
    assert ratio == pytest.approx(((10_201 + 512) / (55 + 512)) ** 0.5, rel=0.02)


@every_network
@pytest.mark.parametrize("vector_width", [None, 5])
def test_stepwise_and_teacher_forced_passes_agree(name, vector_width):
    net, images = tiny_net(name, vector_width=vector_width), random_images()
    captions = Captions.pad(CAPTIONS)
    state = net.start(images)
    net.reorder(state, torch.zeros(3, 2, dtype=torch.long))
    steps = [net.step(state, words).log_probs for words in captions.inputs.unbind(2)]
    forced = net(images, captions).logits.log_softmax(-1)
    torch.testing.assert_close(captions.pack(torch.stack(steps, 2)), forced, atol=1e-4, rtol=0)


@every_network
def test_padding_rows_and_neighbours_change_nothing(name):
    net, images = tiny_net(name), random_images()
    noisy = Images(images.features.masked_fill(~images.mask[..., None], 99.0), images.mask)
    alone = net(Images(images.features[:1, :3], images.mask[:1, :3]), Captions.pad(CAPTIONS[:1]))
    together = net(noisy, Captions.pad(CAPTIONS))
    torch.testing.assert_close(together.logits[:7], alone.logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", [name for name in NETWORKS if name != "unmasked"])
def test_attention_is_a_distribution_over_real_rows(name):
    net, images = tiny_net(name), random_images()
    explanation = net.step(net.start(images, explain=True), torch.full((3, 1), BOS)).explanation
    torch.testing.assert_close(explanation["attention"].sum(-1), torch.ones(3, 1))
    assert not explanation["attention"][:, 0][~images.mask].any()
    if name == "m2-softmax":
        torch.testing.assert_close(explanation["gates"].sum(-1), torch.ones(3, 1))


@every_network
def test_every_weight_learns(name):
    net = tiny_net(name)
    net(random_images(), Captions.pad(CAPTIONS)).logits.square().sum().backward()
    assert [n for n, p in net.named_parameters() if p.numel() and not p.grad.any()] == []


def test_soft_attention_follows_the_papers_equations():
    net, rows = tiny_net("soft"), random_images((4,)).features[0]
    recurrent, query, beta = net.from_hidden.weight.split(net.parts)
    biases = net.from_hidden.bias.split(net.parts)
    lstm = nn.LSTMCell(8 + 6, 12)
    order = torch.arange(48).view(4, 12)[[0, 1, 3, 2]].flatten()  # torch has the content third
    lstm.weight_ih.data = torch.cat([net.from_word.weight, net.from_context.weight], 1)[order]
    lstm.weight_hh.data, lstm.bias_hh.data = recurrent[order], biases[0][order]
    lstm.bias_ih.data.zero_()

    h, c = net.initial(rows.mean(0)).chunk(2)
    expected = []
    for word in (BOS, 4, 5):
        alpha = (torch.tanh(net.project(rows) + query @ h + biases[1]) @ net.energy).softmax(0)
        z = torch.sigmoid(beta @ h + biases[2]) * (alpha @ rows)
        embedded = net.words.table.weight[word]
        h, c = lstm(torch.cat([embedded, z]), (h, c))
        expected.append(net.words.output(torch.tanh(embedded + net.deep_output(torch.cat([h, z])))))
    found = net(random_images((4,)), Captions.pad([[[4, 5, EOS]]])).logits
    torch.testing.assert_close(found, torch.stack(expected), atol=1e-5, rtol=0)


@pytest.mark.parametrize("glimpse", ["argmax", "sample"])
def test_hard_attention_can_decode_from_one_row(glimpse):
    net, images = tiny_net("hard"), random_images((4,))
    many, words = (
        Images(*(x.expand(4000, *x.shape[1:]) for x in images)),
        torch.full((4000, 1), BOS),
    )
    alpha = net.step(net.start(images, True), words[:1]).explanation["attention"][0, 0]
    net.glimpse = glimpse
    looked = net.step(net.start(many, True), words).explanation["attention"][:, 0]
    expected = alpha if glimpse == "sample" else torch.eye(4)[alpha.argmax()]
    assert looked.max(1).values.eq(1).all()
    torch.testing.assert_close(looked.mean(0), expected, atol=0.03, rtol=0)


@every_network
def test_fast_kernels_give_the_plain_results(name):
    # Five of each, since past 64 rows the kernels pad.
    plain, images, captions = (
        tiny_net(name),
        random_images(),
        Captions.pad([c * 5 for c in CAPTIONS]),
    )
    fast = for_training(copy.deepcopy(plain), CPU)
    for net in (plain, fast):
        net(images, captions).logits.square().sum().backward()
    for expected, found in zip(plain.parameters(), fast.parameters(), strict=True):
        torch.testing.assert_close(found.grad, expected.grad, atol=1e-2, rtol=1e-3)

    expected = plain(images, captions).logits
    for precision, tolerance in (("float32", 1e-4), ("bfloat16", 0.4)):
        frozen = for_inference(copy.deepcopy(plain), CPU, precision)
        found = frozen(images, captions).logits.float()
        torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_fast_dropout_drops_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = for_training(nn.Dropout(rate), CPU)(torch.ones(100_000, 4))
    torch.testing.assert_close(
        (dropped == 0).float().mean(0), torch.full((4,), rate), atol=0.006, rtol=0
    )
    assert dropped.mean() == pytest.approx(1, abs=0.006)


@pytest.mark.parametrize("scale", [1, 100])
def test_the_fast_energy_gives_the_papers_attention(scale):
    keys, query, u = scale * torch.randn(7, 196, 512), torch.randn(7, 2, 512), torch.randn(512) / 20
    expected = (torch.tanh(keys[:, None].double() + query[:, :, None]) @ u.double()).softmax(-1)
    found = additive_energy(keys, query, u).softmax(-1)
    torch.testing.assert_close(found.double(), expected, rtol=1e-4, atol=0)
