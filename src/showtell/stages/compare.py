"""Several models side by side, over their seeds."""

import math
import random
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from showtell.errors import ShowtellError, some
from showtell.figures.gallery import EACH, photo_paths, shown_photo
from showtell.figures.html import picture, render
from showtell.figures.labels import scaled
from showtell.figures.tables import Cell, Row, as_csv, as_latex
from showtell.io.files import read_json, write_bytes
from showtell.metrics.scores import LOWER_IS_BETTER, statistics
from showtell.metrics.statistic import Statistic, over_seeds

SIGNIFICANCE = 0.05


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
) -> None:
    """The lists of files follow the order of the `models`' runs."""
    rows = [Row(m["model"], m["name"], m["varied"], dict(m["runs"]), {}, {}) for m in models]
    runs = [run for row in rows for run in row.runs]
    results = dict(zip(runs, map(read_json, decoded), strict=True))
    names, *others = ([one["name"] for one in result["captions"]] for result in results.values())
    if any(other != names for other in others):
        raise ShowtellError(
            f"compare.{comparison}: the models skipped different bad images; mend those."
        )
    scores = {run: statistics(dict(np.load(path))) for run, path in zip(runs, counts, strict=True)}
    for metric in (name for name in scores[runs[0]] if all(name in s for s in scores.values())):
        _fill(rows, metric, [[scores[run][metric] for run in row.runs] for row in rows])
    firsts = [next(iter(row.runs)) for row in rows]
    for row, first in zip(rows, firsts, strict=True):
        row.cost = results[first].get("cost", {})
    about = f"{len(names)} {'test' if split == 'test' else 'validation'} images of {dataset}"
    write_bytes(table, as_csv(rows).encode())
    write_bytes(latex, as_latex(rows, comparison, f"Scores on {about}", SIGNIFICANCE).encode())

    references = {item["name"]: item["captions"] for item in read_json(captions)["images"]}
    paths = photo_paths(photos)
    examples = [
        {
            "name": names[i],
            "photo": picture(shown_photo(paths[names[i]])) if names[i] in paths else None,
            "captions": [results[first]["captions"][i]["caption"] for first in firsts],
            "references": references[names[i]],
        }
        for i in random.Random(0).sample(range(len(names)), min(3 * EACH, len(names)))
    ]
    render(
        "compare.html",
        out,
        comparison=comparison,
        dataset=dataset,
        split=split,
        language=language,
        about=about,
        level=SIGNIFICANCE,
        rows=rows,
        examples=examples,
        warnings=_each_once(rows, dict(zip(runs, map(read_json, reports), strict=True))),
    )


def _fill(rows: list[Row], metric: str, runs: list[list[Statistic]]) -> None:
    for row, own in zip(rows, runs, strict=True):
        # An ensemble runs once. In the paired test, that run meets each seed of the other.
        count = math.lcm(len(own), len(runs[0]))
        pooled, other = (over_seeds(side * (count // len(side))) for side in (own, runs[0]))
        p = None if row is rows[0] else pooled.against(other)["p"]
        sign = int(np.sign(pooled.value - other.value)) * (p is not None and p < SIGNIFICANCE)
        sd = float(np.std([one.value for one in own], ddof=1)) if len(own) > 1 else None
        row.cells[metric] = Cell(pooled.value, sd, pooled.interval(), p, sign)
    best = (min if metric in LOWER_IS_BETTER else max)(row.cells[metric].mean for row in rows)
    for row in rows:
        row.cells[metric].best = len(rows) > 1 and scaled(row.cells[metric].mean) == scaled(best)


def _each_once(rows: list[Row], reports: dict[str, Any]) -> list[str]:
    """The warnings, each with its models unless it is about all of them."""
    owners = defaultdict[str, dict[str, None]](dict)
    for row in rows:
        for warning in (text for run in row.runs for text in reports[run]["warnings"]):
            owners[warning][row.title] = None
    return [text if len(of) == len(rows) else f"{some(of)}: {text}" for text, of in owners.items()]
