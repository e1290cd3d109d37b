"""How large should M2's words be beside its positions? python benchmarks/word_scale.py FLICKR8K

Three networks take the first steps of `m2`'s schedule, from the same weights and on the same
batches, and are scored on validation photos. They have the paper's width, but one layer on each
side, so that all this takes about half an hour on one core.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from showtell.config.data import Crop, Dataset, Extractor
from showtell.config.model import Meshed, Text, Train
from showtell.datasets.manifest import build_manifest
from showtell.datasets.words import EOS, Vocabulary, fit, tokenize
from showtell.hardware.devices import CPU
from showtell.hardware.kernels import for_training
from showtell.hardware.machine import keep_freed_memory
from showtell.io.streams import batched
from showtell.metrics.cider import CiderD
from showtell.nets.meshed import MeshedMemory
from showtell.nets.protocol import Captions, Images
from showtell.pretrained.locate import locate
from showtell.search.beam import beam_search
from showtell.training.schedule import learning_rate, make_optimizer
from showtell.vision.grids import Grid
from showtell.vision.photos import load_photo

CHOICES = {
    "unscaled": {},
    "scale_words": {"scale_words": True},
    "random_positions": {"random_positions": True},
}
EXTRACTOR = Extractor(
    backbone="facebook/dinov2-small", crop=Crop(fit="whole", size=112), grid=2, summary=True
)
SCHEDULE = Train(schedule="noam", rate=1, warmup=10000, beta2=0.98)
PHOTOS = {"train": 3000, "val": 500}
PHOTOS_A_STEP = 4  # each with its five captions
COCO_WORDS = 10201
SCORE_EVERY = 500
WORDS_AT_MOST = 20


class Example(NamedTuple):
    rows: np.ndarray
    captions: list[list[str]]


def read_examples(root: Path) -> dict[str, list[Example]]:
    items = build_manifest("flickr8k", Dataset(root=str(root))).items
    files = {path.name: path for path in root.rglob("*.jpg")}
    grid = Grid(EXTRACTOR, locate(EXTRACTOR.backbone), CPU)
    examples = {}
    for split, count in PHOTOS.items():
        chosen = [item for item in items if item.split == split][:count]
        found = grid([grid.prepare(load_photo(files[Path(item.name).name])) for item in chosen])
        words = tokenize(caption for item in chosen for caption in item.captions)
        examples[split] = [
            Example(rows["features"], [next(words) for _ in item.captions])
            for item, rows in zip(chosen, found, strict=True)
        ]
    return examples


def build(changes: dict, features: int, words: int, seed: int) -> MeshedMemory:
    torch.manual_seed(seed)
    net = MeshedMemory(Meshed(encoder_layers=1, decoder_layers=1, **changes), features, words)
    # Xavier's values shrink as the vocabulary grows. The question is about COCO's.
    net.words.table.weight.data *= ((words + net.width) / (COCO_WORDS + net.width)) ** 0.5
    return for_training(net, CPU)


def word_losses(net: MeshedMemory, batch: list[Example], vocabulary: Vocabulary) -> torch.Tensor:
    ids = [[[*vocabulary.encode(words), EOS] for words in example.captions] for example in batch]
    captions = Captions.pad(ids)
    logits = net(Images.pad([example.rows for example in batch]), captions).logits
    return nn.functional.cross_entropy(logits, captions.targets, reduction="none")


@torch.no_grad()
def validation_loss(net: MeshedMemory, examples: list[Example], vocabulary: Vocabulary) -> float:
    losses = [word_losses(net.eval(), batch, vocabulary) for batch in batched(examples, 20)]
    return float(torch.cat(losses).mean())


def ciders(net: MeshedMemory, examples: list[Example], vocabulary: Vocabulary) -> np.ndarray:
    """Of each photo's caption, ×100."""
    cider = CiderD(example.captions for example in examples)
    scores = []
    for batch in batched(examples, 50):
        images = Images.pad([example.rows for example in batch])
        found = beam_search(
            net.eval(), images, count=len(batch), device=CPU, beam=5, steps=WORDS_AT_MOST
        )
        for (best,), example in zip(found, batch, strict=True):
            words = vocabulary.decode(word for word in best.ids if word != EOS)
            scores += cider.scores([words], example.captions)
    return 100 * np.array(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flickr8k", type=Path)
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    keep_freed_memory()
    examples = read_examples(options.flickr8k)
    training = examples["train"]
    vocabulary, _ = fit([words for example in training for words in example.captions], Text())
    features = training[0].rows.shape[1]
    nets = {
        name: build(changes, features, len(vocabulary), options.seed)
        for name, changes in CHOICES.items()
    }
    optimizers = {name: make_optimizer(net, SCHEDULE) for name, net in nets.items()}
    rate = learning_rate(SCHEDULE, options.steps, Meshed().width)
    rng = np.random.default_rng(options.seed)
    print(f"{len(vocabulary)} words", flush=True)
    batches: list[list[Example]] = []
    for step in range(1, options.steps + 1):
        if not batches:
            shuffled = (training[i] for i in rng.permutation(len(training)))
            batches = list(batched(shuffled, PHOTOS_A_STEP))
        batch = batches.pop()
        for name, net in nets.items():
            for group in optimizers[name].param_groups:
                group["lr"] = rate(step)
            word_losses(net.train(), batch, vocabulary).mean().backward()
            optimizers[name].step()
            optimizers[name].zero_grad()
        if step % SCORE_EVERY == 0:
            report(step, nets, examples["val"], vocabulary)


def report(
    step: int, nets: dict[str, MeshedMemory], examples: list[Example], vocabulary: Vocabulary
) -> None:
    scores = {name: ciders(net, examples, vocabulary) for name, net in nets.items()}
    for name, net in nets.items():
        loss = validation_loss(net, examples, vocabulary)
        words = net.words.table.weight.detach() * net.word_scale
        ratio = (net.positions.square().mean() / words.square().mean()).sqrt()
        gaps = scores[name] - scores["scale_words"]
        margin = 1.96 * gaps.std(ddof=1) / len(gaps) ** 0.5
        print(
            f"step {step} {name:16} positions/words {ratio:5.1f}  loss {loss:.3f}  "
            f"CIDEr {scores[name].mean():.1f}, "
            f"against scale_words {gaps.mean():+.1f} ± {margin:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
