"""`showtell run` and `showtell fetch`."""

import csv
import re
from pathlib import Path

from showtell.cache.paths import OUTPUTS, output
from showtell.commands.show import stored_table
from showtell.config.catalog import NAME
from showtell.figures.labels import by_importance
from showtell.io.files import project_folder, read_json
from showtell.planning.console import Console

NETWORK_RULES = {
    "download",
    "download_photos",
    "weights",
    "word_vectors",
    "checkpoint",
    "spice_jars",
}
# With these, a target may be left as it was.
_PARTLY = re.compile(r"--(until|omit-from|touch|immediate-submit)(=.*)?|-[UOt]")
_REPORT = re.compile(rf"(?:\./)?(reports/{NAME}(_{NAME}(?:/val)?)?)\.(?:json|html|csv|tex)")


def run(arguments: list[str]) -> None:
    console = Console(verbose="--verbose" in arguments)
    own = [argument for argument in arguments if argument != "--verbose"]
    console.run(["--snakefile", str(project_folder() / "Snakefile"), *own])
    if console.ran and not any(map(_PARTLY.fullmatch, own)):
        asked = [*filter(None, map(_REPORT.fullmatch, own))]
        found = asked or filter(None, map(_REPORT.fullmatch, console.outputs))
        for stem, of_model in dict.fromkeys(one.groups() for one in found):
            if Path(f"{stem}.json" if of_model else f"{stem}.csv").exists():
                print(_model(stem, own + console.outputs) if of_model else _comparison(stem))


def _model(stem: str, current: list[str]) -> str:
    text = f"\n{stem}.json\n{stored_table(Path(f'{stem}.json'))}"
    if any(path.endswith(f"{stem}.html") for path in current):
        return f"{text}\nOpen in a browser: {stem}.html"
    return text if stem.endswith("/val") else f"{text}\nIts page is the target {stem}.html"


def _comparison(stem: str) -> str:
    with open(f"{stem}.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    headings = [*rows[0]]
    metrics = by_importance(name for name in headings if f"{name}_sd" in headings)[:4]
    labels = ["model", *headings[headings.index("counted_from") + 1 :], "seeds"]
    table = [labels + metrics]
    for row in rows:
        table.append([*(row[key] for key in labels), *(_score(row, name) for name in metrics)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in table)
    return "\n".join(
        [
            f"\nThe table is in {stem}.csv and, ×100, in {stem}.tex",
            *lines,
            f"Open in a browser: {stem}.html",
        ]
    )


def _score(row: dict[str, str], name: str) -> str:
    return " ± ".join(f"{float(row[key]):.3f}" for key in (name, f"{name}_sd") if row[key])


def fetch(arguments: list[str]) -> None:
    if (receipt := output("spice_jars")).exists() and not read_json(receipt)["jars"]:
        receipt.unlink()  # they could not be had last time
        arguments = [str(receipt), *arguments]
    run([*arguments, "--cores", "2", "--omit-from", *sorted(OUTPUTS.keys() - NETWORK_RULES)])
