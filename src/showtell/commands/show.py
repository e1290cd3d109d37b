"""`showtell show`, and a report as a table for the terminal."""

import json
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import Any

from tabulate import tabulate

from showtell.cache.freshness import is_behind
from showtell.errors import ShowtellError, counted
from showtell.io.files import check_size, read_json
from showtell.io.formats import REPORT


def show(reports: list[Path]) -> None:
    pages = []
    for path in reports:
        print(f"\n{path}\n{stored_table(path)}")
        predictions = path.with_suffix("") / "predictions.json"
        if predictions.exists() and is_behind(path, predictions):
            print(f"  These scores are of older captions. Build the target {path} again.")
        elif predictions.exists():
            for row in read_json(predictions)[:3]:
                print(f"  {row['image_id']}: {row['caption']}")
        page = path.with_suffix(".html")
        if page.exists() and is_behind(page, path):
            print(f"  Its page is out of date. Build the target {page} again.")
        elif page.exists():
            pages.append(str(page))
    if pages:
        print(f"\nOpen in a browser: {'  '.join(pages)}")


def stored_table(path: Path) -> str:
    check_size(path)
    with suppress(json.JSONDecodeError, UnicodeError, RecursionError, LookupError, TypeError):
        stored = json.loads(path.read_bytes())
        if isinstance(stored["format"], int):
            return table(REPORT.upgrade(stored, path))
    raise ShowtellError(
        f"{path}: not a whole showtell report. `show` reads reports/DATASET_MODEL.json; "
        "a page opens in a browser, and `score` scores captions."
    )


def table(report: dict[str, Any]) -> str:
    heading = f"{counted(report['images'], 'image')}, with 95% intervals"
    if judge := report.get("provenance", {}).get("judge"):
        heading += f"; the judge is {judge['source']}"
    rows = [_row(report, key) for key in report["metrics"]]
    parts = [heading, tabulate(rows, tablefmt="plain", disable_numparse=True)]
    if domains := report.get("domains"):
        rows = [[domain, *scores.values()] for domain, scores in domains.items()]
        headings = ["domain", *next(iter(domains.values()))]
        parts += ["", tabulate(rows, headings, "plain", floatfmt=".3f", disable_numparse=[0])]
    if unseen := report.get("unseen"):
        scores = [f"{key} {value:.3f}" for key, value in unseen.items() if key != "images"]
        heading = f"On the {counted(unseen['images'], 'image')} that the detector never saw"
        parts += ["", f"{heading}: {', '.join(scores) or 'nothing to score'}"]
    if groups := report.get("groups"):
        parts.append(
            f"The report and the page also have the scores of {counted(len(groups), 'group')}."
        )
    return textwrap.indent("\n".join(parts), "  ")


def _row(report: dict[str, Any], key: str) -> list[str]:
    value = report["metrics"][key]
    if value is None:
        return [key, "-", report["unavailable"][key]]
    low, high = report["intervals"][key]
    remarks = f"[{low:.3f}, {high:.3f}]"
    if test := report.get("baseline", {}).get(key):
        remarks += f"  {test['difference']:+.3f} against the baseline, p = {test['p']:.4f}"
    return [key, f"{value:.3f}", remarks]
