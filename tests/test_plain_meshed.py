"""M2's network and search, by a CPU's branches and a GPU's, against the equations written out.

The reference takes one image and one caption at a time, and keeps nothing between words.
"""

import pytest
import torch
from support import random_images, tiny_net

from showtell.datasets.words import BOS, EOS, PAD, UNK
from showtell.hardware.devices import CPU
from showtell.nets.protocol import Captions
from showtell.search.beam import beam_search

ROWS = (3, 5, 1, 4)
CAPTIONS = [[[4, 5, 6, 7, EOS], [8, EOS]], [[9, EOS]], [[5, 5, 4], [10, 4, EOS]], [[6, EOS]]]
every_mesh = pytest.mark.parametrize("name", ["m2", "m2-softmax", "one-to-one", "transformer"])


@pytest.fixture(autouse=True, params=["cpu", "gpu"])
def _branches(request, monkeypatch):
    if request.param == "gpu":
        monkeypatch.setattr(torch.Tensor, "is_cuda", True)


def attention(query, key, value, heads, causal=False):
    outputs = []
    for q, k, v in zip(*(x.chunk(heads, 1) for x in (query, key, value)), strict=True):
        energy = q @ k.T / q.size(1) ** 0.5
        if causal:
            energy = energy.masked_fill(torch.ones_like(energy).triu(1) > 0, -torch.inf)
        outputs.append(energy.softmax(1) @ v)
    return torch.cat(outputs, 1)


def encode(net, rows):
    x = net.stem(rows)
    levels = []
    for layer in net.encoder:
        query, key, value = layer.project(x).chunk(3, 1)
        key = torch.cat([key, (net.width / layer.heads) ** 0.5 * layer.memory[0]])
        value = torch.cat([value, layer.memory.size(1) ** 0.5 * layer.memory[1]])
        x = layer.feed_forward(layer.add(x, attention(query, key, value, layer.heads)))
        levels.append(x)
    return levels


def decode(net, levels, words):
    """The logits after each of the words."""
    y = net.words.table.weight[words] * net.word_scale + net.positions[1 : 1 + len(words)]
    for layer in net.decoder:
        y = layer.add_words(y, attention(*layer.project_words(y).chunk(3, 1), layer.heads, True))
        branches = []
        for level in layer.levels:
            key, value = layer.project_image(levels[level]).chunk(2, 1)
            seen = attention(layer.project_query(y), key, value, layer.heads)
            branches.append(layer.add_image(y, seen))
        mixed = branches[0]
        if layer.gates:
            pairs = zip(layer.gates, branches, strict=True)
            logits = torch.stack([gate(torch.cat([y, branch], 1)) for gate, branch in pairs])
            gates = logits.sigmoid() if layer.connection == "sigmoid" else logits.softmax(0)
            mixed = (gates * torch.stack(branches)).sum(0) / len(branches) ** 0.5
        y = layer.feed_forward(mixed)
    return net.words.output(y)


def search(net, levels, beam, steps):
    """(log-probability, words) of each caption, best first."""
    kept = [(0.0, [])]
    for _ in range(steps):
        candidates = []
        for score, words in kept:
            if EOS in words:
                candidates.append((score, words))
                continue
            log_probs = decode(net, levels, [BOS, *words])[-1].log_softmax(0).tolist()
            barred = (UNK, PAD, BOS) if words else (UNK, PAD, BOS, EOS)
            for word, log_prob in enumerate(log_probs):
                if word not in barred:
                    candidates.append((score + log_prob, [*words, word]))
        kept = sorted(candidates, reverse=True)[:beam]
    return kept


@every_mesh
def test_the_logits_and_gradients(name):
    net = tiny_net(name)
    images = random_images(ROWS)
    expected = []
    for features, count, captions in zip(images.features, ROWS, CAPTIONS, strict=True):
        levels = encode(net, features[:count])
        expected += [decode(net, levels, [BOS, *caption[:-1]]) for caption in captions]
    expected = torch.cat(expected)
    found = net(images, Captions.pad(CAPTIONS)).logits
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)

    weights = [weight for weight in net.parameters() if weight.numel()]
    gradients = [torch.autograd.grad(x.square().mean(), weights) for x in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@every_mesh
@torch.no_grad()
def test_the_whole_beam(name):
    net = tiny_net(name)
    images = random_images(ROWS)
    # Sharp scores that favour no word, so that beams end, and some images leave before others.
    net.words.output.weight *= 10
    usual = net(images, Captions.pad(CAPTIONS)).logits.mean(0)
    net.words.output.bias = torch.nn.Parameter(-usual)
    found = beam_search(net, images, count=len(ROWS), device=CPU, beam=3, steps=9, n_best=3)
    for features, count, beam in zip(images.features, ROWS, found, strict=True):
        scores, captions = zip(*search(net, encode(net, features[:count]), 3, 9), strict=True)
        assert [hypothesis.ids for hypothesis in beam] == list(captions)
        assert [hypothesis.log_prob for hypothesis in beam] == pytest.approx(scores, abs=1e-3)
