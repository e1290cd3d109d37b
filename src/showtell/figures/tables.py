"""A comparison as CSV for programs, and as a booktabs table for a paper."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from showtell.config.metrics import COLUMNS
from showtell.errors import some
from showtell.figures.labels import label, scaled
from showtell.io.text import as_cell

COSTS = {"parameters": "parameters", "seconds": "seconds_a_photo", "from": "counted_from"}
_ESCAPES = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
)
_NOT_IN_THE_FONT = re.compile(r"[^\x20-\x7e\xc0-\xcf\xd1-\xdd\xdf-\xef\xf1-\xfd\n]")


@dataclass
class Cell:
    mean: float
    sd: float | None  # over the folds, if there are any; else over the seeds
    interval: list[float]
    p: float | None  # against the first row
    sign: int  # of a significant difference from it, or 0
    best: bool = False


@dataclass
class Row:
    model: str  # as the comparison lists it
    name: str  # in its targets; under `vary:` it ends in a digest of the varied settings
    varied: dict[str, str]
    runs: dict[str, int | None]  # each run's seed, if it has any
    cost: dict[str, Any] = field(default_factory=dict)
    cells: dict[str, Cell] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)  # of its runs' reports
    folds: Sequence[str] = ()  # the data sets that each run was made on, under cross-validation

    @property
    def title(self) -> str:
        return ", ".join([self.model, *(f"{key} {value}" for key, value in self.varied.items())])

    @property
    def first_run(self) -> str:
        return next(iter(self.runs))


def warnings_of(rows: list[Row]) -> list[str]:
    """Each warning once. It names its models, unless it is about all of them."""
    titles = defaultdict(list)
    for row in rows:
        for warning in row.warnings:
            titles[warning].append(row.title)
    return [
        warning if len(models) == len(rows) else f"{some(models)}: {warning}"
        for warning, models in titles.items()
    ]


def _varied(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row.varied))


def as_csv(rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    settings = _varied(rows)
    scores = [key + part for key in rows[0].cells for part in ("", "_sd", "_low", "_high", "_p")]
    counts = ["seeds", "folds"] if rows[0].folds else ["seeds"]
    writer.writerow(["model", *counts, *scores, "warnings", *COSTS.values(), *settings])
    for row in rows:
        line: list[Any] = [row.name, len(row.runs)]
        if row.folds:
            line.append(len(row.folds))
        for cell in row.cells.values():
            line += [cell.mean, cell.sd, *cell.interval, cell.p]
        line.append(as_cell(" ".join(row.warnings).replace("\n", " ")))
        line += [row.cost.get(key) for key in COSTS]
        line += [as_cell(row.varied.get(setting, "")) for setting in settings]
        writer.writerow(line)
    return text.getvalue()


def _tex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_ESCAPES))  # two would print as a dash


def _tex_cell(cell: Cell, widest: int) -> str:
    mean = rf"\textbf{{{scaled(cell.mean)}}}" if cell.best else scaled(cell.mean)
    padding = r"\enspace " * (widest - len(scaled(cell.mean)))  # a digit's width, to align points
    mark = {0: "", 1: "$^{*}$", -1: r"$^{\dagger}$"}[cell.sign]
    sd = "" if cell.sd is None else rf"{{\scriptsize\,$\pm$\,{scaled(cell.sd)}}}"
    return padding + mean + sd + mark


def _tex_caption(rows: list[Row], about: str, level: float) -> str:
    sentences = [rf"{_tex(about)}, $\times 100$."]
    seeds = [len(row.runs) for row in rows]
    if folds := rows[0].folds:
        sentences.append(rf"Mean $\pm$ standard deviation over {len(folds)} folds.")
        if max(seeds) > 1:
            sentences.append(f"A fold's score is the mean of up to {max(seeds)} seeds.")
    elif max(seeds) > 1:
        sentences.append(rf"Mean $\pm$ standard deviation over {max(seeds)} seeds.")
        if min(seeds) == 1:
            sentences.append("The other rows are single runs.")
    if len(rows) > 1:
        sentences.append(
            r"The best is bold. $^{*}$ is above and $^{\dagger}$ below the first row at "
            f"$p < {level}$, by a paired randomisation test over images."
        )
    return " ".join(sentences)


def _tex_warning(warning: str) -> str:
    # A warning may quote a file's name, and pdflatex stops at a letter that its font lacks.
    printable = _NOT_IN_THE_FONT.sub("?", warning)
    text = re.sub("`([^`]+)`", r"\\texttt{\1}", _tex(printable))
    return rf"  \par\smallskip\parbox{{\linewidth}}{{\footnotesize\textbf{{Warning.}} {text}}}"


def as_latex(rows: list[Row], name: str, about: str, level: float) -> str:
    settings = _varied(rows)
    keys = [key for key in rows[0].cells if not COLUMNS[key].minor]
    widest = {key: max(len(scaled(row.cells[key].mean)) for row in rows) for key in keys}
    lines = [[_tex(heading) for heading in ["Model", *settings, *map(label, keys)]]]
    for row in rows:
        names = [_tex(row.model), *(_tex(row.varied.get(setting, "")) for setting in settings)]
        lines.append(names + [_tex_cell(row.cells[key], widest[key]) for key in keys])
    head, *body = (f"    {' & '.join(line)} \\\\" for line in lines)
    table = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"  \centering\small\setlength{\tabcolsep}{4pt}\setlength{\belowcaptionskip}{6pt}",
        rf"  \caption{{{_tex_caption(rows, about, level)}}}",
        rf"  \label{{tab:{name}}}",
        rf"  \begin{{tabular}}{{{'l' * len(lines[0])}}}",
        r"    \toprule",
        head,
        r"    \midrule",
        *body,
        r"    \bottomrule",
        r"  \end{tabular}",
        *map(_tex_warning, warnings_of(rows)),
        r"\end{table}",
    ]
    return "\n".join(table) + "\n"
