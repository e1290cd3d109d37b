"""The table of metrics. Settings, planning, reports and pages all follow it.

It names each function by its path, so that reading the table imports neither NumPy nor torch.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

Need = Literal["references", "java", "photos", "judge", "objects"]


@dataclass(frozen=True)
class Column:
    """One figure of a report."""

    key: str  # in JSON and CSV
    label: str  # on pages and in LaTeX
    formula: str = "showtell.metrics.statistic:mean_of"  # from the summed counts to the score
    lower_is_better: bool = False
    minor: bool = False  # comes last on pages, and is left out of LaTeX


@dataclass(frozen=True)
class Metric:
    function: str  # takes a `Sample` and returns a `Measurement`
    columns: list[Column]
    needs: list[Need]
    by_default: bool = False
    english_only: bool = False
    uses_whole_sample: bool = False  # an image's score depends on the other images


METRICS = {
    "bleu": Metric(
        "showtell.metrics.bleu:measure",
        [
            Column("Bleu_1", "BLEU-1", "showtell.metrics.bleu:bleu_1", minor=True),
            Column("Bleu_2", "BLEU-2", "showtell.metrics.bleu:bleu_2", minor=True),
            Column("Bleu_3", "BLEU-3", "showtell.metrics.bleu:bleu_3", minor=True),
            Column("Bleu_4", "BLEU-4", "showtell.metrics.bleu:bleu_4"),
        ],
        needs=["references"],
        by_default=True,
    ),
    "meteor": Metric(
        "showtell.metrics.meteor:measure",
        [Column("METEOR", "METEOR", "showtell.metrics.meteor:meteor")],
        needs=["references", "java"],
        by_default=True,
        english_only=True,
    ),
    "rouge": Metric(
        "showtell.metrics.rouge:measure",
        [Column("ROUGE_L", "ROUGE-L")],
        needs=["references"],
        by_default=True,
    ),
    "cider": Metric(
        "showtell.metrics.cider:measure",
        [Column("CIDEr", "CIDEr")],
        needs=["references"],
        by_default=True,
        uses_whole_sample=True,
    ),
    "spice": Metric(
        "showtell.metrics.spice:measure",
        [Column("SPICE", "SPICE")],
        needs=["references", "java"],
        by_default=True,
        english_only=True,
    ),
    "clipscore": Metric(
        "showtell.metrics.clipscore:measure",
        [Column("CLIPScore", "CLIPScore"), Column("RefCLIPScore", "RefCLIPScore")],
        needs=["photos", "judge"],
    ),
    "chair": Metric(
        "showtell.metrics.chair:measure",
        [
            Column("CHAIRs", "CHAIRs", lower_is_better=True),
            Column("CHAIRi", "CHAIRi", lower_is_better=True),
        ],
        needs=["objects"],
        english_only=True,
    ),
}

COLUMNS = {column.key: column for metric in METRICS.values() for column in metric.columns}
DEFAULT_METRICS = [name for name, metric in METRICS.items() if metric.by_default]

if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[tuple(METRICS)]


def needing(need: Need, names: Iterable[str] = METRICS) -> list[str]:
    """Those of the named metrics that have this need."""
    return [name for name in names if need in METRICS[name].needs]
