"""`showtell score`."""

import json
import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from showtell.commands.show import table
from showtell.config.choices import JUDGE
from showtell.config.data import Columns
from showtell.config.metrics import Need, needing
from showtell.datasets.columns import Request
from showtell.datasets.languages import language_of
from showtell.datasets.matching import find_photos
from showtell.datasets.names import Finder, list_photos
from showtell.datasets.objects import read_objects
from showtell.datasets.pairing import (
    References,
    read_predictions,
    read_references,
    without_references,
)
from showtell.errors import MOST_SHOWN, ShowtellError, counted, listing, refuse, some
from showtell.hardware.machine import usable_cpus
from showtell.io.files import write_json
from showtell.metrics import scores as scoring
from showtell.metrics.measurement import Evidence
from showtell.pretrained.locate import locate, pin
from showtell.vision.inspection import inspect_photos

log = logging.getLogger(__name__)


def score(
    references: Path | None,
    predictions: Path,
    baseline: Path | None,
    image_column: list[str],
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
        lacking = tuple(filter(None, [*image_column, optional]))
        return Request(columns, encoding, role == "prediction", f"--{role}-column", lacking)

    if references:
        truth = read_references(references, request("reference", *reference_column))
    else:
        truth = without_references(predictions, request("prediction", prediction_column))
    predicted, read = read_predictions(predictions, truth, request("prediction", prediction_column))
    files = [truth.records, read]
    other = predicted
    if baseline:
        wanted = request("prediction", prediction_column, optional=prediction_column)
        other, read = read_predictions(baseline, truth, wanted)
        files.append(read)
    if image_column and not any(records.has_named_image for records in files):
        raise ShowtellError(
            f"--image-column: none of the files has a column {some(map(repr, image_column))}."
        )
    if apart := sorted(other.keys() ^ predicted.keys()):
        raise ShowtellError(
            f"a paired test needs the same images in {predictions} and {baseline}, but only one "
            f"of them has {some(apart)}."
        )
    texts = [truth.captions[name] for name in predicted]
    evidence = _evidence([*predicted], truth, metrics, images, judge or JUDGE, objects)
    if evidence.judge and evidence.judge.reads(language_of([*other.values()], language)):
        evidence.judge.check(other.items())
    scorer = partial(scoring.score, language=language, tokenized=tokenized, evidence=evidence)
    scores = scorer([*predicted.values()], texts, metrics)
    report = scores.report()
    if evidence.judge:
        source, sha256, commit = pin(judge or JUDGE)
        report["provenance"]["judge"] = {"source": source, "sha256": sha256, "commit": commit}
    options: dict[Need, object] = {"photos": images, "judge": judge, "objects": objects}
    unused = [need for need, given in options.items() if given and not needing(need, metrics)]
    for metric in dict.fromkeys(name for need in unused for name in needing(need)):
        report["warnings"].append(f"The options for {metric} are unused: add it to --metrics.")
    if remarks := [*dict.fromkeys(remark for records in files for remark in records.warnings)]:
        report["warnings"] += (
            remarks if len(remarks) <= MOST_SHOWN else [listing("Reading", remarks)]
        )
    if len(predicted) < len(truth.captions):
        report["warnings"].append(
            f"Scored on the {counted(len(predicted), 'image')} with predictions, of the "
            f"{len(truth.captions)} that have references."
        )
    if domains := scores.by_domain([truth.records.images[name].domain for name in predicted]):
        report["domains"] = domains
    if baseline:
        _compare(report, scores, scorer([*other.values()], texts, scores.measured))
    if per_image:
        write_json(per_image, scores.per_image([*map(truth.id, predicted)]), indent=0)
    for warning in report["warnings"]:
        log.warning("warning: %s", warning)
    print(json.dumps(report, indent=1, ensure_ascii=False) if as_json else table(report))


def _compare(report: dict[str, Any], scores: scoring.Scores, baseline: scoring.Scores) -> None:
    """Add a paired test of each metric to the report."""
    ours = scoring.statistics(scores.counts)
    theirs = scoring.statistics(baseline.counts) if baseline.tokenizer == scores.tokenizer else {}
    report["baseline"] = {key: ours[key].against(theirs[key]) for key in ours if key in theirs}
    if lost := [key for key in ours if key not in theirs]:
        report["warnings"].append(f"Java failed on one side, so {some(lost)} are not compared.")


def _evidence(
    names: list[str],
    truth: References,
    metrics: Collection[str],
    images: list[str],
    judge: str,
    objects: list[str],
) -> Evidence:
    """Only what these metrics need is read."""
    found = Evidence(names)
    if needing("objects", metrics):
        ids = {name: truth.id(name) for name in names}
        found = replace(found, objects=read_objects(objects, ids))
    if needing("photos", metrics):
        found = replace(found, photos=_photos(names, truth, images))
    if needing("judge", metrics):
        from showtell.metrics.clipscore import Judge

        found = replace(found, judge=Judge(locate(judge)))
    return found


def _photos(names: Sequence[str], truth: References, folders: list[str]) -> dict[str, str]:
    listed = list_photos(folders)
    finder = Finder(listed)
    paths = {}
    problems = {}
    choices: dict[str, list[str]] = {}
    for item in names:
        choices |= find_photos(finder, item, truth.records.images[item])
    for name, found in choices.items():
        if len(found) == 1:
            paths[name] = listed[found[0]]
        elif found:
            problems[name] = f"image {name} could be {some(found, 4)}"
    problems = inspect_photos([*choices], paths, folders, usable_cpus()).bad | problems
    refuse("the metrics need every photo", [*problems.values()], "Mend them, or check --images.")
    return paths
