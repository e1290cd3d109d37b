"""BLEU, ROUGE-L and CIDEr: pycocoevalcap's pure-Python scorers, as per-image counts."""

from collections.abc import Sequence

import numpy as np

from showtell.metrics.statistic import mean_counts

# pycocoevalcap is imported where it is used, since training's steps run without it.


def bleu_counts(caption: str, references: Sequence[str]) -> np.ndarray:
    """Its length, the closest reference's, then guessed and correct n-grams for n = 1 to 4."""
    from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test

    found = cook_test(caption, cook_refs(references), eff="closest")
    return np.array([found["testlen"], found["reflen"], *found["guess"], *found["correct"]], float)


def bleu(sums: np.ndarray, order: int, penalty: bool = True) -> np.ndarray:
    tiny, small = 1e-15, 1e-9  # pycocoevalcap's guards against 0 / 0
    precisions = (sums[..., 6 : 6 + order] + tiny) / (sums[..., 2 : 2 + order] + small)
    ratio = (sums[..., 0] + tiny) / (sums[..., 1] + small)
    brevity = np.exp(np.minimum(0, 1 - 1 / ratio)) if penalty else 1
    return precisions.prod(-1) ** (1 / order) * brevity


def rouge_counts(captions: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
    from pycocoevalcap.rouge.rouge import Rouge

    pairs = zip(captions, references, strict=True)
    return mean_counts([Rouge().calc_score([c], refs) if c else 0 for c, refs in pairs])


def cider_counts(captions: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
    from pycocoevalcap.cider.cider_scorer import CiderScorer

    scorer = CiderScorer()
    for caption, its_references in zip(captions, references, strict=True):
        scorer.cook_append(caption, its_references)
    scorer.compute_doc_freq()
    return mean_counts(scorer.compute_cider())
