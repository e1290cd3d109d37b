"""METEOR 1.5: its jar aligns each caption, and its formula is applied to the summed counts."""

import numpy as np

from showtell.metrics.java import JavaError, jar, one_line_each
from showtell.metrics.measurement import Measurement, Sample

# The jar's English settings (Denkowski and Lavie, 2014).
ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
MATCHERS = np.array([1.0, 0.6, 0.8, 0.6])  # exact, stem, synonym, paraphrase
# Its counts, each for the caption and then the reference: words; function words; for each matcher
# the matched content words and function words. Then chunks, and all matched words.
LENGTHS = slice(0, 2)
FUNCTION = slice(2, 4)
MATCHES = slice(4, 20)
CHUNKS = 20
MATCHED = slice(21, 23)


def measure(sample: Sample) -> Measurement:
    lines = [
        " ||| ".join(text.replace("|||", "") for text in ("SCORE", *refs, caption))
        for caption, refs in zip(sample.captions, sample.references, strict=True)
    ]
    command = ["-Xmx1G", "-jar", jar("meteor/meteor-1.5.jar"), *"- - -stdio -l en -norm".split()]
    answers = one_line_each("METEOR", command, lines, 120 + len(lines) / 20)
    try:
        counts = np.array([answer.split() for answer in answers], float).reshape(len(lines), 23)
    except ValueError:
        raise JavaError(f"METEOR's jar answered {answers[0][:80]!r}, not counts.") from None
    # A caption that matches whole, in one piece, is not fragmented at all.
    matches_whole = (counts[:, MATCHED] == counts[:, LENGTHS]).all(1)
    counts[matches_whole & (counts[:, CHUNKS] == 1), CHUNKS] = 0
    return Measurement({"METEOR": counts})


def meteor(sums: np.ndarray) -> np.ndarray:
    matches = sums[..., MATCHES].reshape(*sums.shape[:-1], 4, 2, 2)
    weighted = np.einsum("...mks,m,k->...s", matches, MATCHERS, [DELTA, 1 - DELTA])
    lengths = DELTA * (sums[..., LENGTHS] - sums[..., FUNCTION]) + (1 - DELTA) * sums[..., FUNCTION]
    with np.errstate(divide="ignore", invalid="ignore"):
        precision, recall = np.moveaxis(weighted / lengths, -1, 0)
        mean = precision * recall / (ALPHA * precision + (1 - ALPHA) * recall)
        fragmentation = sums[..., CHUNKS] / sums[..., MATCHED].mean(-1)
        return np.nan_to_num(mean * (1 - GAMMA * fragmentation**BETA))
