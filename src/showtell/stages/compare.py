"""Several models side by side, over their seeds."""

import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from showtell.config.metrics import COLUMNS
from showtell.decoding.results import scored_places
from showtell.errors import ShowtellError, counted
from showtell.figures.gallery import EACH, photo_paths, shown_item
from showtell.figures.html import picture, render
from showtell.figures.labels import scaled
from showtell.figures.tables import Cell, Row, as_csv, as_latex, warnings_of
from showtell.io.files import read_json, write_bytes
from showtell.io.streams import batched
from showtell.metrics.folds import merged_report, merged_warnings, over_folds
from showtell.metrics.scores import score_again, statistics
from showtell.metrics.statistic import Statistic, over_seeds
from showtell.metrics.tokens import AS_GIVEN

SIGNIFICANCE = 0.05

ByRun = dict[str, Any]


def run(
    comparison: str,
    dataset: str,
    split: str,
    language: str,
    models: list[dict[str, Any]],
    reports: list[Path],
    counts: list[Path],
    decoded: list[Path],
    captions: Path,
    photos: Path | None,
    table: Path,
    latex: Path,
    out: Path,
    folds: Sequence[str] = (),
) -> None:
    """The lists of files follow the order of the `models`' runs, for one fold after another."""
    rows = [Row(row["model"], row["name"], row["varied"], dict(row["runs"])) for row in models]
    runs = [run for row in rows for run in row.runs]
    decoded_folds = _by_fold(runs, [read_json(path) for path in decoded])
    report_folds = _by_fold(runs, [read_json(path) for path in reports])
    count_folds = _by_fold(runs, [dict(np.load(path)) for path in counts])
    references = {item["name"]: item["captions"] for item in read_json(captions)["images"]}
    images = [_common_images(comparison, results) for results in decoded_folds]
    score_folds = []
    for names, results, summaries, stored in zip(
        images, decoded_folds, report_folds, count_folds, strict=True
    ):
        score_folds.append(
            {
                run: _scores_on(names, results[run], summaries[run], stored[run], references)
                for run in runs
            }
        )
    # The examples and the costs are those of the first fold.
    results = decoded_folds[0]
    names = images[0]
    summaries = {run: merged_report([fold[run] for fold in report_folds]) for run in runs}

    every = [scores for fold in score_folds for scores in fold.values()]
    keys = [key for key in COLUMNS if all(key in scores for scores in every)]
    for key in keys:
        by_run = {run: [fold[run][key] for fold in score_folds] for run in runs}
        _fill(rows, key, [[over_folds(by_run[run]) for run in row.runs] for row in rows])
        if folds:
            _set_deviation_over_folds(rows, key, by_run)
        _mark_best(rows, key, summaries)
    for row in rows:
        row.folds = folds
        row.cost = results[row.first_run].get("cost", {})
        by_seed = {f"Seed {seed}": summaries[run] for run, seed in row.runs.items()}
        row.warnings = merged_warnings(by_seed)

    kind = "test" if split == "test" else "validation"
    about = f"{counted(sum(map(len, images)), f'{kind} image')} of {dataset}"
    if folds:
        about += f", in {len(folds)} folds"
    write_bytes(table, as_csv(rows).encode())
    write_bytes(latex, as_latex(rows, comparison, f"Scores on {about}", SIGNIFICANCE).encode())
    render(
        "compare.html",
        out,
        comparison=comparison,
        dataset=dataset,
        split=split,
        language=summaries[runs[0]]["provenance"].get("language", language),
        about=about,
        level=SIGNIFICANCE,
        rows=rows,
        parts={kind: _by_part(rows, keys, summaries, f"{kind}s") for kind in ("domain", "group")},
        examples=_examples(rows, names, results, references, photos),
        warnings=warnings_of(rows),
    )


def _by_fold(runs: list[str], values: list[Any]) -> list[ByRun]:
    """A comparison without folds counts as one."""
    return [dict(zip(runs, fold, strict=True)) for fold in batched(values, len(runs))]


def _common_images(comparison: str, results: ByRun) -> list[str]:
    """The names of the images that none of the runs was trained on."""
    names, *others = ([row["name"] for row in result["captions"]] for result in results.values())
    if any(other != names for other in others):
        raise ShowtellError(
            f"compare.{comparison}: the models skipped different bad images; mend those."
        )
    seen = {name for result in results.values() for name in result.get("seen_in_training", ())}
    if seen.issuperset(names):
        raise ShowtellError(
            f"compare.{comparison}: each image was trained on by one of the models, so none is "
            "left to compare them on. Compare fewer models, or on other images."
        )
    return [name for name in names if name not in seen]


def _scores_on(
    names: list[str],
    result: dict[str, Any],
    report: dict[str, Any],
    counts: dict[str, np.ndarray],
    references: dict[str, list[str]],
) -> dict[str, Statistic]:
    """A run's scores on these images. If its report is on more, the report is made to agree."""
    scored = [result["captions"][place] for place in scored_places(result)]
    if len(scored) == len(names):
        return statistics(counts)
    common = set(names)
    places = [place for place, row in enumerate(scored) if row["name"] in common]
    counts = {key: values[places] for key, values in counts.items()}
    scores = score_again(
        counts,
        [scored[place]["caption"] for place in places],
        [references[name] for name in names],
        report["provenance"]["language"],
        tokenized=report["provenance"]["tokenizer"] == AS_GIVEN,
    )
    report |= {"domains": {}, "groups": {}}
    report |= scores.by_part(counts["domains"].tolist(), counts["groups"].tolist())
    left_out = len(scored) - len(names)
    report["warnings"].append(
        f"Images that another of the models was trained on are left out ({left_out}), "
        "so these scores differ from those on the model's own page."
    )
    return statistics(scores.counts)


def _fill(rows: list[Row], key: str, runs: list[list[Statistic]]) -> None:
    """Give each row its cell in one column. `runs` has each row's statistic for each seed."""
    for row, seeds in zip(rows, runs, strict=True):
        # An ensemble runs once. In the paired test, that run meets each seed of the other row.
        count = math.lcm(len(seeds), len(runs[0]))
        pooled = over_seeds(seeds * (count // len(seeds)))
        baseline = over_seeds(runs[0] * (count // len(runs[0])))
        cell = Cell(pooled.value, sd=None, interval=pooled.interval(), p=None, sign=0)
        if len(seeds) > 1:
            cell.sd = float(np.std([seed.value for seed in seeds], ddof=1))
        if row is not rows[0]:
            test = pooled.against(baseline)
            cell.p = test["p"]
            if test["p"] < SIGNIFICANCE:
                cell.sign = int(np.sign(test["difference"]))
        row.cells[key] = cell


def _set_deviation_over_folds(rows: list[Row], key: str, runs: dict[str, list[Statistic]]) -> None:
    """A fold's score is the mean over its seeds."""
    for row in rows:
        scores = [[fold.value for fold in runs[run]] for run in row.runs]  # [seed, fold]
        row.cells[key].sd = float(np.std(np.mean(scores, axis=0), ddof=1))


def _mark_best(rows: list[Row], key: str, summaries: ByRun) -> None:
    """Scores that print alike are all the best. A score that means nothing never is."""
    cells = [
        row.cells[key]
        for row in rows
        if not any(key in summaries[run]["diagnostics"].get("meaningless", ()) for run in row.runs)
    ]
    if len(rows) > 1 and cells:
        choose = min if COLUMNS[key].lower_is_better else max
        best = choose(cell.mean for cell in cells)
        for cell in cells:
            cell.best = scaled(cell.mean) == scaled(best)


def _by_part(rows: list[Row], keys: list[str], summaries: ByRun, kind: str) -> dict[str, Any]:
    """For each group or domain, its size and each row's scores, as means over the seeds."""
    parts = {}
    for part, first in summaries[rows[0].first_run].get(kind, {}).items():
        scores = []
        for row in rows:
            seeds = [summaries[run][kind][part] for run in row.runs]
            scores.append({key: np.mean([seed[key] for seed in seeds]) for key in keys})
        parts[part] = {"images": first["images"], "scores": scores}
    return parts


def _examples(
    rows: list[Row],
    names: list[str],
    results: ByRun,
    references: dict[str, list[str]],
    photos: Path | None,
) -> list[dict[str, Any]]:
    """Some random images, each with every row's caption."""
    paths = photo_paths(photos)
    written = [
        {caption["name"]: caption["caption"] for caption in results[row.first_run]["captions"]}
        for row in rows
    ]
    return [
        {
            "name": name,
            "photo": picture(shown.image) if (shown := shown_item(name, paths)) else None,
            "captions": [by_name[name] for by_name in written],
            "references": references[name],
        }
        for name in random.Random(0).sample(names, min(3 * EACH, len(names)))
    ]
