"""All the metrics for one system's captions, and the report that they make."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from showtell.config.choices import DEFAULT_METRICS, ENGLISH_ONLY
from showtell.datasets.objects import Objects
from showtell.datasets.words import has_unspaced, tokenizer_name
from showtell.hardware.machine import usable_cpus
from showtell.io.formats import REPORT
from showtell.metrics.chair import chair_counts, share_of_mentions
from showtell.metrics.diagnostics import diagnose
from showtell.metrics.java import JavaError, java_version
from showtell.metrics.meteor import meteor, meteor_counts
from showtell.metrics.ngrams import bleu, bleu_counts, cider_counts, rouge_counts
from showtell.metrics.spice import spice_counts
from showtell.metrics.statistic import Statistic, mean_of
from showtell.metrics.tokens import plain_tokens, ptb_tokens

if TYPE_CHECKING:  # it loads torch
    from showtell.metrics.clipscore import Judge

# Each reported name, with the scorer whose counts it is made from and the rule that makes it.
REPORTED: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    **{f"Bleu_{n}": ("bleu", partial(bleu, order=n)) for n in range(1, 5)},
    "METEOR": ("meteor", meteor),
    "ROUGE_L": ("rouge", mean_of),
    "CIDEr": ("cider", mean_of),
    "SPICE": ("spice", mean_of),
    "CLIPScore": ("clipscore", mean_of),
    "RefCLIPScore": ("refclipscore", mean_of),
    "CHAIRs": ("chair", mean_of),
    "CHAIRi": ("chair", share_of_mentions),
}
LOWER_IS_BETTER = ("CHAIRs", "CHAIRi")
FEW_IMAGES = 10

log = logging.getLogger(__name__)


def statistics(counts: dict[str, np.ndarray]) -> dict[str, Statistic]:
    rules = REPORTED.items()
    return {name: Statistic(counts[key], rule) for name, (key, rule) in rules if key in counts}


@dataclass
class Evidence:
    """What the metrics that look at the images read. The lists follow the captions."""

    names: Sequence[str] = ()
    objects: Objects | None = None
    photos: Sequence[str] = ()
    judge: "Judge | None" = None


@dataclass
class Scores:
    captions: list[str]  # tokenised, like the references
    references: list[list[str]]
    language: str
    tokenizer: str
    java_failure: str  # why it could not tokenise
    counts: dict[str, np.ndarray] = field(default_factory=dict)  # by scorer
    unavailable: dict[str, str] = field(default_factory=dict)  # by scorer
    spice_parts: dict[str, float | None] | None = None
    warnings: list[str] = field(default_factory=list)
    invented: list[list[str]] = field(default_factory=list)  # each caption's, by CHAIR

    def report(self) -> dict[str, Any]:
        found, sums = statistics(self.counts), self.counts.get("bleu")
        names = [
            name for name, (key, _) in REPORTED.items() if key in self.counts | self.unavailable
        ]
        return {
            "format": REPORT.number,
            "images": len(self.captions),
            "metrics": {name: found[name].value if name in found else None for name in names},
            "unavailable": {n: self.unavailable[REPORTED[n][0]] for n in names if n not in found},
            "bleu_no_penalty": {
                f"Bleu_{n}": None if sums is None else float(bleu(sums.sum(0), n, penalty=False))
                for n in range(1, 5)
            },
            "spice": self.spice_parts,
            "intervals": {name: statistic.interval() for name, statistic in found.items()},
            "diagnostics": diagnose(self.captions, self.language),
            "provenance": {
                "tokenizer": self.tokenizer,
                "references": sum(map(len, self.references)),
                "pycocoevalcap": version("pycocoevalcap"),
            },
            "warnings": self.warnings,
        }

    def per_image(self, ids: Sequence[int | str]) -> list[dict[str, Any]]:
        columns = {name: s.per_image.tolist() for name, s in statistics(self.counts).items()}
        columns |= {"invented": self.invented} if self.invented else {}
        return [
            {"image_id": id, **{name: column[i] for name, column in columns.items()}}
            for i, id in enumerate(ids)
        ]

    def by_group(
        self, groups: Sequence[str | None], alone: bool = False
    ) -> dict[str, dict[str, float]]:
        """`alone`: with each group's own word frequencies, under which a class's name counts 0."""
        members, found = defaultdict(list), {}
        for i, group in enumerate(groups):
            members[group].append(i)
        for group in sorted(filter(None, members)):
            chosen = members[group]
            counts = {key: values[chosen] for key, values in self.counts.items()}
            if alone and "cider" in counts:
                texts = [self.captions[i] for i in chosen], [self.references[i] for i in chosen]
                counts["cider"] = cider_counts(*texts)
            values = {name: statistic.value for name, statistic in statistics(counts).items()}
            found[group] = {"images": len(chosen), **values}
        return found

    def by_domain(self, domains: Sequence[str | None]) -> dict[str, dict[str, float]]:
        """As nocaps scores them."""
        return self.by_group(domains, alone=True)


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
    if evidence.judge:
        pairs = zip(evidence.names, captions, references, strict=True)
        evidence.judge.check((name, text) for name, own, group in pairs for text in (own, *group))
    scores = _tokenised(captions, references, language, tokenized)
    for key in dict.fromkeys([*DEFAULT_METRICS, *metrics]):
        if key not in metrics:
            scores.unavailable[key] = f"It was not asked for. Add `{key}` to the metrics."
        elif key in ENGLISH_ONLY and language != "en":
            scores.unavailable[key] = f"It is for English only, and the language is {language}."
        elif key in ("meteor", "spice") and scores.java_failure:
            scores.unavailable[key] = scores.java_failure
    wanted = set(metrics) - set(scores.unavailable)
    texts = scores.captions, scores.references
    with ThreadPoolExecutor(2) as pool:  # the JVMs run beside each other, and beside Python
        spice = partial(spice_counts, threads=threads or usable_cpus())
        in_java: dict[str, Any] = {"meteor": meteor_counts, "spice": spice}
        jobs: dict[str, Any] = {k: pool.submit(in_java[k], *texts) for k in wanted & {*in_java}}
        if "bleu" in wanted:
            scores.counts["bleu"] = np.stack([*map(bleu_counts, *texts)])
        if "rouge" in wanted:
            scores.counts["rouge"] = rouge_counts(*texts)
        if "cider" in wanted:
            scores.counts["cider"] = cider_counts(*texts)
        if "chair" in wanted and (objects := evidence.objects):
            shown = [objects.shown[name] for name in evidence.names]
            scores.counts["chair"], scores.invented = chair_counts(
                captions, references, shown, objects.classes
            )
        if evidence.judge:
            scores.counts |= evidence.judge.counts(evidence.photos, captions, references)
        for key, job in sorted(jobs.items()):
            if key == "spice" and not job.done() and (known := statistics(scores.counts)):
                figures = ", ".join(f"{name} {one.value:.3f}" for name, one in known.items())
                log.info("%s; SPICE is still running", figures)
            try:
                found = job.result()
            except JavaError as error:
                scores.unavailable[key] = str(error)
                scores.warnings.append(f"{key.upper()} is missing. {error}")
            else:
                scores.counts[key], scores.spice_parts = found if key == "spice" else (found, None)
    if "cider" in wanted and len(captions) < FEW_IMAGES:
        scores.warnings.append(
            f"CIDEr means nothing on so few images ({len(captions)}): it weighs each word by "
            "how rare it is among them."
        )
    if "cider" in wanted and len({*map(frozenset, scores.references)}) == 1 < len(captions):
        scores.warnings.append(
            "CIDEr is 0 because all the images have the same references: it gives no weight to "
            "words that every image has."
        )
    if empty := scores.captions.count(""):
        scores.warnings.append(f"{empty} captions are empty, and score 0.")
    return scores


def _tokenised(
    captions: Sequence[str], references: Sequence[Sequence[str]], language: str, tokenized: bool
) -> Scores:
    texts = [*(text for group in references for text in group), *captions]
    warnings, failure = [], ""
    if tokenized:  # a metric that needs Java finds out by itself whether there is any
        tokenizer, tokens = "none: split at spaces", texts
    elif language != "en":
        tokenizer, tokens = tokenizer_name(language), plain_tokens(texts, language)
    else:
        try:
            java_version()
            tokenizer, tokens = "PTB", ptb_tokens(texts)
        except JavaError as error:
            tokenizer, tokens = "approximate PTB, without Java", plain_tokens(texts)
            failure = str(error)
            warnings.append(
                "Tokenised without Java, so scores may differ slightly from published ones. "
                + failure
            )
    if language == "en" and not tokenized and any(map(has_unspaced, texts)):
        warnings.append("Some captions are not English but were scored as such. Set the language.")
    rest = iter(tokens)
    groups = [list(islice(rest, len(group))) for group in references]
    return Scores(list(rest), groups, language, tokenizer, failure, warnings=warnings)
