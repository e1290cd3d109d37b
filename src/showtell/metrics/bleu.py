"""BLEU: pycocoevalcap's counts of n-grams, and its formula."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from showtell.metrics.measurement import Measurement, Sample

ORDERS = {"Bleu_1": 1, "Bleu_2": 2, "Bleu_3": 3, "Bleu_4": 4}


def measure(sample: Sample) -> Measurement:
    counts = np.stack([*map(bleu_counts, sample.captions, sample.references)])
    sums = counts.sum(0)
    no_penalty = {key: float(bleu(sums, order, penalty=False)) for key, order in ORDERS.items()}
    return Measurement(dict.fromkeys(ORDERS, counts), details={"bleu_no_penalty": no_penalty})


def bleu_counts(caption: str, references: Sequence[str]) -> np.ndarray:
    """Its length, the closest reference's, then guessed and correct n-grams for n = 1 to 4."""
    # Imported here, since training's steps run without pycocoevalcap.
    from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test

    found = cook_test(caption, cook_refs(references), eff="closest")
    return np.array([found["testlen"], found["reflen"], *found["guess"], *found["correct"]], float)


def bleu(sums: np.ndarray, order: int, penalty: bool = True) -> np.ndarray:
    tiny, small = 1e-15, 1e-9  # pycocoevalcap's guards against 0 / 0
    precisions = (sums[..., 6 : 6 + order] + tiny) / (sums[..., 2 : 2 + order] + small)
    ratio = (sums[..., 0] + tiny) / (sums[..., 1] + small)
    brevity = np.exp(np.minimum(0, 1 - 1 / ratio)) if penalty else 1
    return precisions.prod(-1) ** (1 / order) * brevity


bleu_1 = partial(bleu, order=1)
bleu_2 = partial(bleu, order=2)
bleu_3 = partial(bleu, order=3)
bleu_4 = partial(bleu, order=4)
