"""ROUGE-L, by pycocoevalcap's scorer."""

from pycocoevalcap.rouge.rouge import Rouge

from showtell.metrics.measurement import Measurement, Sample
from showtell.metrics.statistic import mean_counts


def measure(sample: Sample) -> Measurement:
    scores = [
        Rouge().calc_score([caption], references) if caption else 0
        for caption, references in zip(sample.captions, sample.references, strict=True)
    ]
    return Measurement({"ROUGE_L": mean_counts(scores)})
