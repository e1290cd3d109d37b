"""What a model folder keeps to say how far a caption can be trusted: only sums over many photos."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, get_type_hints

import numpy as np
import safetensors.numpy

from showtell.errors import ShowtellError
from showtell.io.files import write_bytes
from showtell.metrics.reliability import ranks
from showtell.model_folder.familiarity import TINY, Familiarity

CONFIDENCE = "confidence.safetensors"
MOST_IF_UNFAMILIAR = 0.25
PREDICTED_WORDS = 2000
WORDS_RIDGE = 2.0

# What a caption is judged by, each with the weight that it has before any validation.
SIGNALS = {
    "log_prob": 0.2,
    "log_prob_a_word": 0.1,
    "length": 0.0,
    "rarity": 0.0,
    "expected_words": 0.4,
    "distance": 0.0,
    "text_tower": 0.1,
}
PRIOR_CAPTIONS = 30  # those weights count as much as this many validation captions
PRIOR_SLOPE = 2.5
MOST_DEVIATIONS = 4


class ExpectedWords(NamedTuple):
    """Predicts the words of a photo's references, as the mean of their unit tf-idf vectors."""

    idf: np.ndarray  # [V]; 0 for what no reference has
    ids: np.ndarray  # [W], sorted: the commonest words, which alone are predicted
    weights: np.ndarray  # [k + 1, W]: for a photo's coordinates, and last for a constant

    @classmethod
    def fit(
        cls, coordinates: np.ndarray, references: Sequence[Sequence[Sequence[int]]], words: int
    ) -> "ExpectedWords":
        """By ridge regression, from each training item's coordinates and its references' ids."""
        counts = np.zeros(words)
        for group in references:
            counts[list(set().union(*group))] += 1
        idf = np.log(len(references) / counts.clip(1)) * (counts > 0)
        ids = np.sort(np.argsort(-counts, stable=True)[:PREDICTED_WORDS])
        unfitted = cls(idf.astype(np.float32), ids, np.empty(0))
        bags = np.zeros((len(references), len(ids)), np.float32)
        for bag, group in zip(bags, references, strict=True):
            for caption in group:
                columns, values = unfitted._vector(caption)
                bag[columns] += values / len(group)
        inputs = np.column_stack([coordinates, np.ones(len(bags))]).astype(np.float32)
        gram = inputs.T @ inputs + WORDS_RIDGE * np.eye(inputs.shape[1])
        return unfitted._replace(weights=np.linalg.solve(gram, inputs.T @ bags).astype(np.float16))

    def _vector(self, caption: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Its unit tf-idf vector, as the columns of its predicted words and their values."""
        ids = np.array(sorted(set(caption)), int)
        values = self.idf[ids] / max(np.linalg.norm(self.idf[ids]), TINY)
        columns = self.ids.searchsorted(ids).clip(max=len(self.ids) - 1)
        is_predicted = self.ids[columns] == ids
        return columns[is_predicted], values[is_predicted]

    def cosine(self, coordinates: np.ndarray, caption: Sequence[int]) -> float:
        """What a caption can expect to share with a reference of this item."""
        columns, values = self._vector(caption)
        return float(np.append(coordinates, 1) @ self.weights[:, columns] @ values)


class Odds(NamedTuple):
    """From a caption's signals to the chance that it is good. A missing signal is NaN."""

    means: np.ndarray  # [signals], on validation
    deviations: np.ndarray
    weights: np.ndarray  # [signals + 1]: the log-odds for each deviation, and last at the means

    @classmethod
    def fit(cls, signals: np.ndarray, scores: np.ndarray, good: np.ndarray) -> "Odds":
        """The weights follow the scores' ranks, which say more than good or not.

        Logistic regression then only stretches and shifts their sum.
        """
        deviations = signals.std(0)
        deviations[~(deviations > 1e-6)] = np.nan  # a constant tells nothing
        unfitted = cls(signals.mean(0), deviations, np.empty(0))
        inputs = unfitted._standardised(signals)
        targets = (ranks(scores) / len(scores) - 0.5) * 12**0.5  # of variance 1
        gram = inputs.T @ inputs + PRIOR_CAPTIONS * np.eye(len(SIGNALS))
        prior = PRIOR_CAPTIONS * np.array([*SIGNALS.values()])
        weights = np.linalg.solve(gram, inputs.T @ targets + prior)
        slope, shift = _logistic(inputs @ weights, good)
        return unfitted._replace(weights=np.append(slope * weights, shift))

    def _standardised(self, signals: np.ndarray) -> np.ndarray:
        deviations = np.nan_to_num((signals - self.means) / self.deviations)
        return deviations.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)

    def chances(self, signals: np.ndarray) -> np.ndarray:
        return _sigmoid(self._standardised(signals) @ self.weights[:-1] + self.weights[-1])


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(x / 2)) / 2


def _logistic(merits: np.ndarray, good: np.ndarray) -> tuple[float, float]:
    """A slope and a shift. Priors keep both moderate where there are few captions, or none good."""
    inputs = np.column_stack([merits, np.ones(len(merits))])
    prior = np.array([PRIOR_SLOPE * len(merits) / (len(merits) + PRIOR_CAPTIONS), 0])
    precision = np.diag([1, 0.25])
    # Newton's method with a bound on the curvature, so that no step overshoots.
    step = np.linalg.inv(inputs.T @ inputs / 4 + precision)
    found = prior
    for _ in range(1000):
        errors = good - _sigmoid(inputs @ found)
        found = found + step @ (inputs.T @ errors - precision @ (found - prior))
    return found[0], found[1]


class Confidence(NamedTuple):
    photos: Familiarity
    words: ExpectedWords
    odds: Odds

    def write(self, folder: Path) -> None:
        arrays = {
            f"{name}.{field}": np.array(array, order="C")
            for name, part in self._asdict().items()
            for field, array in part._asdict().items()
        }
        write_bytes(folder / CONFIDENCE, safetensors.numpy.save(arrays))

    @classmethod
    def read(cls, folder: Path) -> "Confidence":
        try:
            arrays = safetensors.numpy.load_file(folder / CONFIDENCE)
            parts = {
                name: kind(*(arrays[f"{name}.{field}"] for field in kind._fields))
                for name, kind in get_type_hints(cls).items()
            }
        except (safetensors.SafetensorError, KeyError):
            raise ShowtellError(
                f"{folder / CONFIDENCE}: damaged. Restore it from a copy, or build the model again."
            ) from None
        return cls(**parts)
