"""`showtell show`, and a report as a table for the terminal."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from showtell.errors import ShowtellError
from showtell.io.files import check_size, read_json
from showtell.io.formats import REPORT


def show(reports: list[Path]) -> None:
    for path in reports:
        print(f"\n{path}\n{stored_table(path)}")
        if (predictions := path.with_suffix("") / "predictions.json").exists():
            for one in read_json(predictions)[:3]:
                print(f"  {one['image_id']}: {one['caption']}")
    pages = [page for path in reports if (page := path.with_suffix(".html")).exists()]
    if pages:
        print(f"\nOpen in a browser: {'  '.join(map(str, pages))}")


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
    lines = [f"  {report['images']} images, with 95% intervals"]
    if judge := report.get("provenance", {}).get("judge"):
        lines[0] += f"; the judge is {judge['source']}"
    width = max(8, *map(len, report["metrics"]))
    for name, value in report["metrics"].items():
        if value is None:
            lines.append(f"  {name:{width}}   -    {report['unavailable'][name]}")
            continue
        low, high = report["intervals"][name]
        lines.append(f"  {name:{width}} {value:.3f}  [{low:.3f}, {high:.3f}]")
        if test := report.get("baseline", {}).get(name):
            lines[-1] += f"  {test['difference']:+.3f} against the baseline, p = {test['p']:.4f}"
    for domain, metrics in report.get("domains", {}).items():
        figures = (f"{name} {value:.3f}" for name, value in metrics.items() if name != "images")
        lines.append(f"  {domain}: {', '.join(figures)}")
    if groups := report.get("groups"):
        lines.append(f"  The report and the page also score each of {len(groups)} groups.")
    return "\n".join(lines)
