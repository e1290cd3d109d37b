"""`showtell score`."""

import json
import logging
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from showtell.commands.show import table
from showtell.config.choices import JUDGE
from showtell.config.data import Columns
from showtell.datasets.columns import Request
from showtell.datasets.names import Finder, list_photos
from showtell.datasets.objects import read_objects
from showtell.datasets.pairing import (
    References,
    read_predictions,
    read_references,
    without_references,
)
from showtell.errors import MOST_SHOWN, ShowtellError, listing, refuse, some
from showtell.hardware.machine import usable_cpus
from showtell.io.files import write_json
from showtell.metrics import scores as scoring
from showtell.pretrained.locate import locate, pin
from showtell.vision.inspection import bad_photos

log = logging.getLogger(__name__)


def score(
    references: Path | None,
    predictions: Path,
    baseline: Path | None,
    image_column: str | None,
    reference_column: list[str],
    prediction_column: str | None,
    encoding: str | None,
    tokenized: bool,
    metrics: Collection[str],
    images: list[str],
    judge: str | None,
    objects: list[str],
    language: str,
    per_image: Path | None,
    as_json: bool,
) -> None:
    def request(role: str, *captions: str | None, optional: str | None = None) -> Request:
        columns = Columns(image=image_column, caption=[*filter(None, captions)])
        lacking = tuple(filter(None, [image_column, optional]))
        return Request(columns, encoding, role == "prediction", f"--{role}-column", lacking)

    if references:
        truth = read_references(references, request("reference", *reference_column))
    else:
        truth = without_references(predictions, request("prediction", prediction_column))
    predicted, read = read_predictions(predictions, truth, request("prediction", prediction_column))
    other, files = predicted, [truth.records, read]
    if baseline:
        wanted = request("prediction", prediction_column, optional=prediction_column)
        other, read = read_predictions(baseline, truth, wanted)
        files.append(read)
    if image_column and not any(records.has_named_image for records in files):
        raise ShowtellError(f"--image-column: none of the files has a column '{image_column}'.")
    if apart := sorted(other.keys() ^ predicted.keys()):
        raise ShowtellError(
            f"a paired test needs the same images in {predictions} and {baseline}, but only one "
            f"of them has {some(apart)}."
        )
    texts = [truth.captions[name] for name in predicted]
    evidence = scoring.Evidence([*predicted])
    if "chair" in metrics:
        evidence.objects = read_objects(objects, {name: truth.id(name) for name in predicted})
    if "clipscore" in metrics:
        from showtell.metrics.clipscore import Judge

        evidence.photos = _photos(evidence.names, truth, images)
        evidence.judge = Judge(locate(judge or JUDGE))
        evidence.judge.check(other.items())
    scorer = partial(scoring.score, language=language, tokenized=tokenized, evidence=evidence)
    scores = scorer([*predicted.values()], texts, metrics)
    report = scores.report()
    if evidence.judge:
        report["provenance"]["judge"] = dict(
            zip(("source", "sha256", "commit"), pin(judge or JUDGE), strict=True)
        )
    for metric, given in ("clipscore", images or judge), ("chair", objects):
        if given and metric not in metrics:
            report["warnings"].append(f"The options for {metric} are unused: add it to --metrics.")
    if remarks := [*dict.fromkeys(remark for records in files for remark in records.warnings)]:
        report["warnings"] += (
            remarks if len(remarks) <= MOST_SHOWN else [listing("Reading", remarks)]
        )
    if len(predicted) < len(truth.captions):
        report["warnings"].append(
            f"Scored on the {len(predicted)} images that have predictions, of the "
            f"{len(truth.captions)} that have references."
        )
    if domains := scores.by_domain([truth.records.images[name].domain for name in predicted]):
        report["domains"] = domains
    if baseline:
        base = scorer([*other.values()], texts, scores.counts)
        ours, theirs = scoring.statistics(scores.counts), scoring.statistics(base.counts)
        both = [name for name in ours if name in theirs and base.tokenizer == scores.tokenizer]
        report["baseline"] = {name: ours[name].against(theirs[name]) for name in both}
        if lost := [name for name in ours if name not in both]:
            report["warnings"].append(f"Java failed on one side, so {some(lost)} are not compared.")
    if per_image:
        write_json(per_image, scores.per_image([*map(truth.id, predicted)]), indent=0)
    for warning in report["warnings"]:
        log.warning("warning: %s", warning)
    print(json.dumps(report, indent=1, ensure_ascii=False) if as_json else table(report))


def _photos(names: Sequence[str], truth: References, folders: list[str]) -> list[str]:
    listed = list_photos(folders)
    finder, paths, problems = Finder(listed), {}, {}
    for name in names:
        found = finder.find(truth.records.images[name].photo or name) or finder.find(name)
        if len(found) == 1:
            paths[name] = listed[found[0]]
        elif found:
            problems[name] = f"image {name} could be {some(found, 4)}"
    problems = bad_photos([*names], paths, folders, usable_cpus()) | problems
    refuse("clipscore needs every photo", [*problems.values()], "Mend them, or check --images.")
    return [*paths.values()]
