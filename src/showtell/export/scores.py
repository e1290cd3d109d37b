"""What a model card may tell of a report: its figures, but no warning, group or path."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from showtell.errors import ShowtellError
from showtell.figures.labels import by_importance, label, scaled
from showtell.io.files import check_size, read_json
from showtell.io.formats import REPORT
from showtell.model_folder.folder import ModelFolder

log = logging.getLogger(__name__)


class Metric(NamedTuple):
    name: str
    value: str
    low: str
    high: str


@dataclass
class Scores:
    dataset: str
    split: str
    images: int
    metrics: list[Metric]
    copied: float | None  # the share of its captions that are training captions
    has_model_references: bool


def scores_of(model: ModelFolder, given: Path | None) -> Scores | None:
    """From the given report, or the one in the model's working folder, if it is of this model."""
    folder = model.path.absolute()
    report = given or folder.parent.parent / "reports" / f"{folder.name}.json"
    cause = "is not there"
    if given or report.is_file():
        if scores := _read(report, model):
            return scores
        cause = f"is about other weights or another search than {model.path} has"
    if given:
        raise ShowtellError(f"{report} {cause}. Build it again, or leave out --report.")
    text = "warning: the model card has no scores, since %s %s. Build it, or give --report FILE."
    log.warning(text, report, cause)
    return None


def _read(path: Path, model: ModelFolder) -> Scores | None:
    check_size(path)
    report = REPORT.upgrade(read_json(path), path)
    try:
        return _figures(report) if _is_about(report["provenance"], model) else None
    except (LookupError, TypeError, AttributeError):
        raise ShowtellError(
            f"{path}: not a whole report on a model. Give reports/DATASET_MODEL.json."
        ) from None


def _is_about(provenance: dict[str, Any], model: ModelFolder) -> bool:
    scored = [network["weights_sha256"] for network in provenance["networks"]]
    if scored != [network.weights_digest() for network in model.networks()]:
        return False
    # An older report does not state the settings that came after it.
    decode = model.card.settings.decode.model_dump(mode="json")
    return provenance["decode"].items() <= decode.items()


def _figures(report: dict[str, Any]) -> Scores:
    values = {key: value for key, value in report["metrics"].items() if value is not None}
    metrics = [
        Metric(label(key), *map(scaled, [values[key], *report["intervals"][key]]))
        for key in by_importance(values)
    ]
    return Scores(
        dataset=report["dataset"],
        split=report["split"],
        images=int(report["images"]),
        metrics=metrics,
        copied=report["diagnostics"].get("copied_from_training"),
        has_model_references="references" in report["provenance"].get("model_labelled", {}),
    )
