"""A comparison as CSV for programs, and as a booktabs table for a paper."""

import csv
import io
import re
from dataclasses import dataclass
from typing import Any

from showtell.figures.labels import label, scaled
from showtell.io.text import as_cell

COSTS = {"parameters": "parameters", "seconds": "seconds_a_photo", "from": "counted_from"}
NOT_IN_PAPERS = ("Bleu_1", "Bleu_2", "Bleu_3")  # a page is not wide enough for them too
_ESCAPES = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
)


@dataclass
class Cell:
    mean: float
    sd: float | None  # over seeds
    interval: list[float]
    p: float | None  # against the first row
    sign: int  # of a significant difference from it, or 0
    best: bool = False


@dataclass
class Row:
    model: str  # as the comparison lists it
    name: str  # of its targets, which in a grid is another
    varied: dict[str, str]
    runs: dict[str, int | None]  # each one's seed, if it has any
    cost: dict[str, Any]
    cells: dict[str, Cell]

    @property
    def title(self) -> str:
        return ", ".join([self.model, *(f"{key} {value}" for key, value in self.varied.items())])


def _varied(rows: list[Row]) -> list[str]:
    return [*dict.fromkeys(key for row in rows for key in row.varied)]


def as_csv(rows: list[Row]) -> str:
    writer, keys = csv.writer(text := io.StringIO()), _varied(rows)
    scores = [name + part for name in rows[0].cells for part in ("", "_sd", "_low", "_high", "_p")]
    writer.writerow(["model", "seeds", *scores, *COSTS.values(), *keys])
    for row in rows:
        figures = [x for c in row.cells.values() for x in (c.mean, c.sd, *c.interval, c.p)]
        values = [as_cell(row.varied.get(key, "")) for key in keys]
        writer.writerow([row.name, len(row.runs), *figures, *map(row.cost.get, COSTS), *values])
    return text.getvalue()


def _tex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_ESCAPES))  # two would print as a dash


def _tex_cell(cell: Cell, widest: int) -> str:
    mean = rf"\textbf{{{scaled(cell.mean)}}}" if cell.best else scaled(cell.mean)
    padding = r"\enspace " * (widest - len(scaled(cell.mean)))  # a digit's width, to align points
    mark = {0: "", 1: "$^{*}$", -1: r"$^{\dagger}$"}[cell.sign]
    sd = "" if cell.sd is None else rf"{{\scriptsize\,$\pm$\,{scaled(cell.sd)}}}"
    return padding + mean + sd + mark


def as_latex(rows: list[Row], name: str, about: str, level: float) -> str:
    keys, metrics = _varied(rows), [m for m in rows[0].cells if m not in NOT_IN_PAPERS]
    lines = [[*map(_tex, ["Model", *keys, *map(label, metrics)])]]
    widest = {m: max(len(scaled(row.cells[m].mean)) for row in rows) for m in metrics}
    for row in rows:
        names = [_tex(row.model), *(_tex(row.varied.get(key, "")) for key in keys)]
        lines.append(names + [_tex_cell(row.cells[m], widest[m]) for m in metrics])
    head, *body = (f"    {' & '.join(line)} \\\\" for line in lines)
    caption = [rf"{_tex(about)}, $\times 100$."]
    if (seeds := max(len(row.runs) for row in rows)) > 1:
        caption.append(rf"Mean $\pm$ standard deviation over {seeds} seeds.")
        caption += ["The other rows are single runs."] * any(len(row.runs) == 1 for row in rows)
    if len(rows) > 1:
        caption.append(
            r"The best is bold. $^{*}$ is above and $^{\dagger}$ below the first row at "
            f"$p < {level}$, by a paired randomisation test over images."
        )
    table = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"  \centering\small\setlength{\tabcolsep}{4pt}\setlength{\belowcaptionskip}{6pt}",
        rf"  \caption{{{' '.join(caption)}}}",
        rf"  \label{{tab:{name}}}",
        rf"  \begin{{tabular}}{{{'l' * len(lines[0])}}}",
        *[r"    \toprule", head, r"    \midrule", *body, r"    \bottomrule"],
        r"  \end{tabular}",
        r"\end{table}",
    ]
    return "\n".join([*table, ""])
