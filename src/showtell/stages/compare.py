"""Several models side by side, over their seeds."""

import csv
import io
import math
import random
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import numpy as np

from showtell.errors import ShowtellError
from showtell.figures.gallery import EACH, photo_paths, shown_photo
from showtell.figures.html import picture, render
from showtell.io.files import read_json, write_bytes
from showtell.metrics.scores import statistics
from showtell.metrics.statistic import Statistic, over_seeds

SIGNIFICANCE = 0.05
COSTS = {"parameters": "parameters", "seconds": "seconds_a_photo", "from": "counted_from"}


def run(
    dataset: str,
    models: list[tuple[str, list[str]]],
    reports: list[Path],
    counts: list[Path],
    decoded: list[Path],
    captions: Path,
    photos: Path | None,
    table: Path,
    out: Path,
) -> None:
    """`models` pairs each name with its seeds' runs; the lists of files follow their order."""
    summaries = [read_json(path) for path in reports]
    written = [{c["name"]: c["caption"] for c in read_json(path)["captions"]} for path in decoded]
    if any(list(one) != list(written[0]) for one in written):
        raise ShowtellError(
            f"compare.{dataset}: the models skipped different bad images; mend those."
        )
    runs = [statistics(dict(np.load(path))) for path in counts]
    metrics = [name for name in runs[0] if all(name in run for run in runs)]
    remaining = iter(runs)
    seeds = {model: list(islice(remaining, len(names))) for model, names in models}
    costs = (read_json(path).get("cost", {}) for path in decoded)
    baseline = models[0][0]
    rows = [
        {
            "model": model,
            "seeds": len(own),
            "cost": [*islice(costs, len(own))][0],  # noqa: RUF015
            "cells": {
                name: _cell(
                    [r[name] for r in own], [r[name] for r in seeds[baseline]], model != baseline
                )
                for name in metrics
            },
        }
        for model, own in seeds.items()
    ]
    _write_table(rows, table)

    references = {item["name"]: item["captions"] for item in read_json(captions)["images"]}
    starts = accumulate((len(names) for _, names in models), initial=0)
    first_seeds = {model: written[start] for model, start in zip(seeds, starts, strict=False)}
    paths, names = photo_paths(photos), list(written[0])
    examples = [
        {
            "name": name,
            "photo": picture(shown_photo(paths.get(name))),
            "captions": {model: texts[name] for model, texts in first_seeds.items()},
            "references": references[name],
        }
        for name in random.Random(0).sample(names, min(3 * EACH, len(names)))
    ]
    warnings = dict.fromkeys(f"{s['model']}: {w}" for s in summaries for w in s["warnings"])
    render(
        "compare.html",
        out,
        dataset=dataset,
        images=len(names),
        rows=rows,
        examples=examples,
        warnings=warnings,
    )


def _cell(own: list[Statistic], baseline: list[Statistic], tested: bool) -> dict[str, Any]:
    # An ensemble runs once. For the paired test, that run stands against each seed of the other.
    runs = math.lcm(len(own), len(baseline))
    pooled, other = (over_seeds(side * (runs // len(side))) for side in (own, baseline))
    p = pooled.against(other)["p"] if tested else None
    significant = p is not None and p < SIGNIFICANCE
    return {
        "mean": pooled.value,
        "sd": float(np.std([one.value for one in own], ddof=1)) if len(own) > 1 else None,
        "interval": pooled.interval(),
        "p": p,
        "mark": ("▲" if pooled.value > other.value else "▼") if significant else "",
    }


def _write_table(rows: list[dict[str, Any]], out: Path) -> None:
    writer = csv.writer(text := io.StringIO())
    parts = ("", "_sd", "_low", "_high", "_p")
    writer.writerow(
        [
            "model",
            "seeds",
            *(name + part for name in rows[0]["cells"] for part in parts),
            *COSTS.values(),
        ]
    )
    for row in rows:
        cells = row["cells"].values()
        figures = [x for c in cells for x in (c["mean"], c["sd"], *c["interval"], c["p"])]
        writer.writerow([row["model"], row["seeds"], *figures, *map(row["cost"].get, COSTS)])
    write_bytes(out, text.getvalue().encode())
