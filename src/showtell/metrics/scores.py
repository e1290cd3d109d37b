"""All the metrics for one system's captions, and the report that they make."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import islice
from pkgutil import resolve_name
from typing import Any

import numpy as np

from showtell.config.metrics import COLUMNS, DEFAULT_METRICS, METRICS, needing
from showtell.datasets.languages import UNKNOWN, language_of
from showtell.hardware.machine import usable_cpus
from showtell.io.formats import REPORT
from showtell.io.text import natural_order
from showtell.metrics.diagnostics import diagnose
from showtell.metrics.java import JavaError
from showtell.metrics.measurement import Evidence, Measurement, Sample
from showtell.metrics.statistic import Statistic
from showtell.metrics.tokens import Tokenised, tokenise_for_scoring

log = logging.getLogger(__name__)


def statistics(counts: Mapping[str, np.ndarray]) -> dict[str, Statistic]:
    """Each column's counts with its formula, in the order of the table of metrics."""
    return {
        key: Statistic(counts[key], resolve_name(column.formula))
        for key, column in COLUMNS.items()
        if key in counts
    }


def _measure(name: str, sample: Sample) -> Measurement:
    return resolve_name(METRICS[name].function)(sample)


@dataclass
class Scores:
    sample: Sample
    language: str
    tokenizer: str
    measured: dict[str, Measurement] = field(default_factory=dict)  # by metric
    unavailable: dict[str, str] = field(default_factory=dict)  # why, by metric
    warnings: list[str] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, np.ndarray]:
        """By column."""
        found = self.measured.values()
        return {key: counts for result in found for key, counts in result.counts.items()}

    def report(self) -> dict[str, Any]:
        found = statistics(self.counts)
        unavailable = {
            column.key: self.unavailable[name]
            for name, metric in METRICS.items()
            if name in self.unavailable
            for column in metric.columns
        }
        values = {key: statistic.value for key, statistic in found.items()}
        report: dict[str, Any] = {
            "format": REPORT.number,
            "images": len(self.sample.captions),
            "metrics": {key: values.get(key) for key in COLUMNS if key in values | unavailable},
            "unavailable": unavailable,
            # Every report has these two, even if their metrics did not run.
            "bleu_no_penalty": {column.key: None for column in METRICS["bleu"].columns},
            "spice": None,
            "intervals": {key: statistic.interval() for key, statistic in found.items()},
            "diagnostics": diagnose(self.sample.captions, self.language),
            "provenance": {
                "language": self.language,
                "tokenizer": self.tokenizer,
                "references": sum(map(len, self.sample.references)),
                "pycocoevalcap": version("pycocoevalcap"),
            },
            "warnings": self.warnings,
        }
        for result in self.measured.values():
            report |= result.details
            if result.meaningless:
                report["diagnostics"].setdefault("meaningless", []).extend(result.counts)
        return report

    def per_image(self, ids: Sequence[int | str]) -> list[dict[str, Any]]:
        found = statistics(self.counts)
        columns = {key: statistic.per_image.tolist() for key, statistic in found.items()}
        for result in self.measured.values():
            columns |= result.per_image
        return [
            {"image_id": id, **{key: column[place] for key, column in columns.items()}}
            for place, id in enumerate(ids)
        ]

    def by_group(
        self, groups: Sequence[str | None], alone: bool = False
    ) -> dict[str, dict[str, float]]:
        """With `alone`, each group is scored as if there were no other images.

        CIDEr then gives no weight to a word that the whole group has, such as its class's name.
        """
        members = defaultdict(list)
        for place, group in enumerate(groups):
            if group:
                members[group].append(place)
        found = {}
        for group in sorted(members, key=natural_order):
            places = members[group]
            counts = {key: values[places] for key, values in self.counts.items()}
            for name in self.measured:
                if alone and METRICS[name].uses_whole_sample:
                    counts |= _measure(name, self.sample.part(places)).counts
            values = {key: statistic.value for key, statistic in statistics(counts).items()}
            found[group] = {"images": len(places), **values}
        return found

    def by_domain(self, domains: Sequence[str | None]) -> dict[str, dict[str, float]]:
        """As nocaps scores them."""
        return self.by_group(domains, alone=True)

    def by_part(self, domains: Sequence[str], groups: Sequence[str]) -> dict[str, Any]:
        """A report's `domains` and `groups`, if the images have any."""
        found = {"domains": self.by_domain(domains), "groups": self.by_group(groups)}
        return {kind: parts for kind, parts in found.items() if parts}


def score_again(
    counts: Mapping[str, np.ndarray],
    captions: Sequence[str],
    references: Sequence[Sequence[str]],
    language: str,
    tokenized: bool = False,
) -> Scores:
    """The scores on some of a sample's images, from those images' rows of its `counts`.

    Only metrics such as CIDEr, whose counts depend on the other images, are measured anew.
    """
    measured = [name for name, metric in METRICS.items() if metric.columns[0].key in counts]
    anew = [name for name in measured if METRICS[name].uses_whole_sample]
    scores = score(captions, references, anew, language, tokenized=tokenized)
    for name in measured:
        if name not in anew:
            keys = [column.key for column in METRICS[name].columns]
            scores.measured[name] = Measurement({key: counts[key] for key in keys})
    return scores


def score(
    captions: Sequence[str],
    references: Sequence[Sequence[str]],
    metrics: Collection[str],
    language: str = "en",
    threads: int = 0,
    tokenized: bool = False,
    evidence: Evidence = Evidence(),  # noqa: B008
) -> Scores:
    """Score raw captions against their images' raw references."""
    all_references = [text for group in references for text in group]
    stated = language
    language = language_of(all_references or captions, stated)
    texts = [*captions, *all_references]
    tokenised = tokenise_for_scoring(texts, language, tokenized)
    stream = iter(tokenised.texts)
    sample = Sample(
        captions=list(islice(stream, len(captions))),
        references=[list(islice(stream, len(group))) for group in references],
        raw_captions=captions,
        raw_references=references,
        evidence=evidence,
        threads=threads or usable_cpus(),
    )
    scores = Scores(sample, language, tokenised.tokenizer, warnings=list(tokenised.warnings))
    for name in DEFAULT_METRICS:
        if name not in metrics:
            scores.unavailable[name] = f"It was not asked for. Add `{name}` to the metrics."
    if language != stated:
        scores.warnings.append(
            "The captions are not English, so metrics that know only English step aside. "
            f"To end this warning, set the language to `{UNKNOWN}`, which changes no score."
        )
    for name in metrics:
        if reason := _why_it_cannot_run(name, language, tokenised, evidence):
            scores.unavailable[name] = reason
    runnable = [name for name in METRICS if name in metrics and name not in scores.unavailable]
    if evidence.judge and needing("judge", runnable):
        images = zip(evidence.names, captions, references, strict=True)
        evidence.judge.check(
            (name, text) for name, caption, group in images for text in (caption, *group)
        )
    _run(scores, runnable)
    if empty := sample.captions.count(""):
        said = "caption is empty, and gets" if empty == 1 else "captions are empty, and get"
        scores.warnings.append(f"{empty} {said} the worst score.")
    return scores


def _why_it_cannot_run(name: str, language: str, tokenised: Tokenised, evidence: Evidence) -> str:
    metric = METRICS[name]
    found = "the captions are not English" if language == UNKNOWN else f"the language is {language}"
    if metric.english_only and language != "en":
        return f"It is for English only, and {found}."
    if "judge" in metric.needs and evidence.judge and not evidence.judge.reads(language):
        return f"Its judge knows English only, and {found}. Name a multilingual judge."
    if "java" in metric.needs:
        return tokenised.java_failure
    return ""


def _run(scores: Scores, names: list[str]) -> None:
    """The JVMs run beside each other, and beside the metrics that are written in Python."""
    in_java = needing("java", names)
    with ThreadPoolExecutor() as pool:
        jobs = {name: pool.submit(_measure, name, scores.sample) for name in in_java}
        for name in names:
            if name not in in_java:
                scores.measured[name] = _measure(name, scores.sample)
        for name, job in jobs.items():
            if name == in_java[-1] and not job.done():
                _log_known(scores, name)
            try:
                scores.measured[name] = job.result()
            except JavaError as error:
                scores.unavailable[name] = str(error)
                scores.warnings.append(f"{name.upper()} is missing. {error}")
    for result in scores.measured.values():
        scores.warnings += result.warnings


def _log_known(scores: Scores, running: str) -> None:
    if known := statistics(scores.counts):
        figures = ", ".join(f"{key} {statistic.value:.3f}" for key, statistic in known.items())
        log.info("%s; %s is still running", figures, running.upper())
