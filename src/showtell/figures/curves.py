"""Training curves, as small SVG pictures."""

import io
from typing import Any

from showtell.figures.html import data_url

_PANELS = (
    ("loss", "Training loss a word"),
    ("reward", "Training reward"),
    ("cider", "Validation CIDEr"),
    ("bleu", "Validation BLEU-4, no penalty"),
)
_STAGES = {"xe": ("cross-entropy", "#2563eb"), "scst": ("self-critical", "#d9480f")}
_GREY = "#808792"  # readable on a light and on a dark page


def curves(history: list[dict[str, Any]]) -> list[tuple[str, str]]:
    """(title, picture) for each figure that training recorded."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    before = {"xe": 0, "scst": max((e["epoch"] for e in history if e["stage"] == "xe"), default=0)}
    pictures = []
    for key, title in _PANELS:
        if not (entries := [entry for entry in history if key in entry]):
            continue
        figure = Figure((3.3, 2.2), layout="constrained")
        axes = figure.add_subplot()
        for stage, (label, colour) in _STAGES.items():
            if points := [
                (before[stage] + e["epoch"], e[key]) for e in entries if e["stage"] == stage
            ]:
                axes.plot(*zip(*points, strict=True), ".-", color=colour, label=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_xlabel("epoch", color=_GREY)
        axes.tick_params(colors=_GREY, length=0)
        axes.grid(axis="y", color=_GREY, alpha=0.25)
        axes.spines[:].set_visible(False)
        axes.legend(frameon=False, labelcolor=_GREY, fontsize=9)
        figure.savefig(svg := io.BytesIO(), format="svg", transparent=True, metadata={"Date": None})
        pictures.append((title, data_url("image/svg+xml", svg.getvalue())))
    return pictures
