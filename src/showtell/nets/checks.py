"""What must hold of a network for training and search to agree, tried on made-up inputs."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from showtell.config.network_file import blaming
from showtell.datasets.words import BOS, EOS
from showtell.errors import ShowtellError, refuse
from showtell.hardware.kernels import for_inference, for_training
from showtell.nets.own import OwnNetwork
from showtell.nets.protocol import Captions, Images, Step, TeacherForced, Trainable

FEATURES = 48
WORDS = 23
ROWS = (7, 3, 5)
CAPTIONS = [[[4, 9, 6, EOS], [7, EOS]], [[5, 5, 12, 20, EOS]], [[8, 10, EOS], [22, 4, 6, EOS]]]
TOLERANCE = 1e-3  # of a log-probability


def check_network(network: type, /, **options: Any) -> None:
    """Builds `network(features, words, **options)`. Raises ShowtellError, naming what broke."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        net = OwnNetwork(network, FEATURES, WORDS, options)
        for weight in net.parameters():  # layers that start at zero would hide a fault
            weight.data += 0.05 * torch.randn_like(weight)
        mask = torch.arange(max(ROWS)) < torch.tensor(ROWS)[:, None]
        images = Images(torch.randn(*mask.shape, FEATURES) * mask[..., None], mask)
        broken = []
        for name, (check, remedy) in CHECKS.items():
            try:
                with blaming(net.file, "it"), torch.set_grad_enabled(check is _trains):
                    if not (gap := check(net.eval(), images)) <= TOLERANCE:
                        broken.append(f"{name}: off by {gap:.2g}. {remedy}")
            except ShowtellError as error:
                broken.append(f"{name}: {error}")
                break  # the later checks would meet the same error
    refuse(f"{net.file}: {network.__name__} broke these checks", broken)


def _gap(found: Tensor, expected: Tensor) -> float:
    """The largest difference. Equal infinities count as none."""
    return float((found - expected).masked_fill(found == expected, 0).abs().max())


def _forced(net: Trainable, images: Images, ids: Sequence[Any] = CAPTIONS) -> Tensor:
    """[N, V]"""
    return net(images, Captions.pad(ids)).logits.log_softmax(-1)


def _shapes(net: Any, images: Images) -> float:
    def expect(what: str, found: Any, *shape: int) -> None:
        if (has := list(found.shape) if torch.is_tensor(found) else found) != [*shape]:
            raise ShowtellError(f"{what} must have the shape {[*shape]} here, not {has}.")

    forced = net(images, captions := Captions.pad(CAPTIONS))
    step = net.net.step(net.net.start(images, True), torch.full((len(ROWS), 1), BOS))
    if not (isinstance(forced, TeacherForced) and isinstance(step, Step)):
        raise ShowtellError("`forward` must return a TeacherForced, and `step` a Step.")
    expect("`forward`'s logits [N, V]", forced.logits, len(captions.targets), WORDS)
    expect("`step`'s log_probs [B, K, V]", step.log_probs, len(ROWS), 1, WORDS)
    if "attention" in step.explanation:
        expect("the attention [B, K, L]", step.explanation["attention"], len(ROWS), 1, max(ROWS))
    return float(step.log_probs.logsumexp(-1).abs().max())


def _stepwise(net: Trainable, images: Images) -> float:
    ids = [group[:1] for group in CAPTIONS]
    captions = Captions.pad(ids)
    state = net.start(images)
    steps = [net.step(state, words).log_probs for words in captions.inputs.unbind(2)]
    return _gap(captions.pack(torch.stack(steps, 2)), _forced(net, images, ids))


def _padding(net: Trainable, images: Images) -> float:
    alone = [
        _forced(net, Images(*(x[b : b + 1, :rows] for x in images)), [[caption]])
        for b, rows in enumerate(ROWS)
        for caption in CAPTIONS[b]
    ]
    return _gap(torch.cat(alone), _forced(net, images))


def _beam_order(net: Trainable, images: Images) -> float:
    """Beams are copied, shuffled and dropped, and each must go on as it would by itself."""
    state = net.start(images)
    said = torch.full((len(ROWS), 1, 1), BOS)
    kept = torch.arange(len(ROWS))
    for order, staying in ([0, 0, 0], None), ([2, 0, 1], None), ([1, 2], torch.tensor([0, 2])):
        net.step(state, said[..., -1])
        if staying is not None:
            said = said[staying]
            kept = kept[staying]
        net.reorder(state, torch.tensor([order] * len(kept)), staying)
        new = 4 + torch.randperm(WORDS - 4)[: len(kept) * len(order)].view(len(kept), -1, 1)
        said = torch.cat([said[:, order], new], 2)
    alone = []
    for beam in said.unbind(1):
        fresh = net.start(Images(*(x[kept] for x in images)))
        alone.append([net.step(fresh, words).log_probs for words in beam.split(1, 1)][-1])
    return _gap(net.step(state, said[..., -1]).log_probs, torch.cat(alone, 1))


def _trains(net: Trainable, images: Images) -> float:
    """As the pipeline runs it: with tuned layers, in either precision, and then packed."""
    cpu = images.mask.device
    captions = Captions.pad(CAPTIONS)
    for mixed in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            logits = for_training(net, cpu).train()(images, captions).logits
        torch.nn.functional.cross_entropy(logits.float(), captions.targets).backward()
    finite = all(w.grad is None or w.grad.isfinite().all() for w in net.parameters())
    with torch.no_grad():
        _stepwise(for_inference(net, cpu), images)
    return 0 if finite else torch.inf


CHECKS: dict[str, tuple[Callable[[Any, Images], float], str]] = {
    "outputs": (_shapes, "`step` must return log-probabilities, not logits."),
    "stepwise equals teacher-forced": (
        _stepwise,
        "`step` must compute what `forward` does, and `forward` must not see later words.",
    ),
    "padding changes nothing": (
        _padding,
        "Leave out the rows that `images.mask` marks False, and mix no images or captions.",
    ),
    "beam order changes nothing": (
        _beam_order,
        "`reorder` must `follow` all that a beam keeps, and index the rest by `images`.",
    ),
    "training": (_trains, "Its gradients are not finite."),
}
