"""Curves of training and of confidence: small pictures for a page, and one PDF for a paper."""

from typing import Any

from showtell.figures.html import data_url
from showtell.figures.labels import SCALE
from showtell.figures.saving import as_bytes

History = list[dict[str, Any]]
_PANELS = {
    "loss": "Training loss per word",
    "reward": f"Training reward ×{SCALE}",
    "cider": f"Validation CIDEr ×{SCALE}",
    "bleu": f"Validation BLEU-4 ×{SCALE}, no penalty",
}
STAGES = {"xe": "cross-entropy", "scst": "self-critical"}
_STYLES = {"xe": {"color": "#2563eb", "marker": "."}, "scst": {"color": "#d9480f", "marker": "x"}}
_GREY = "#808792"  # readable on a light and on a dark page
_SIZE = (3.3, 2.2)


def in_order(history: History) -> History:
    """Each epoch with its place `x`. Self-critical epoch 0 is an earlier epoch, validated again."""
    before = max((e["epoch"] for e in history if e["stage"] == "xe"), default=0)
    placed = []
    for epoch in history:
        if epoch["stage"] == "xe":
            placed.append(epoch | {"x": epoch["epoch"]})
        elif epoch["epoch"]:
            placed.append(epoch | {"x": before + epoch["epoch"]})
    return placed


def kept_epoch(history: History, select_by: str) -> dict[str, Any] | None:
    """The epoch whose weights the model has. As in training, the later of two equals wins."""
    for stage, key in ("scst", "cider"), ("xe", select_by):
        epochs = [epoch for epoch in reversed(history) if epoch["stage"] == stage]
        best = max(epochs, key=lambda epoch: epoch[key], default=None)
        if best and (best["epoch"] or stage == "xe"):
            return next(e for e in in_order(history) if best.items() <= e.items())
    return None


def _draw(axes: Any, key: str, history: History, select_by: str, ink: str) -> None:
    from matplotlib.ticker import MaxNLocator

    scale = 1 if key == "loss" else SCALE
    for stage, label in STAGES.items():
        epochs = [e for e in in_order(history) if e["stage"] == stage and key in e]
        if epochs:
            xs = [epoch["x"] for epoch in epochs]
            ys = [scale * epoch[key] for epoch in epochs]
            axes.plot(xs, ys, label=label, **_STYLES[stage])
    if (kept := kept_epoch(history, select_by)) and key in kept:
        axes.plot(
            kept["x"], scale * kept[key], "o", ms=11, mfc="none", color=ink, label="kept weights"
        )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(frameon=False, labelcolor=ink, fontsize=9)
    _frame(axes, "epoch", ink)


def _frame(axes: Any, x_label: str, ink: str) -> None:
    axes.margins(0.08)
    axes.set_xlabel(x_label, color=ink)
    axes.tick_params(colors=ink)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(ink)


def _for_a_page(figure: Any) -> str:
    return data_url("image/svg+xml", as_bytes(figure, "svg", transparent=True))


def _recorded(history: History) -> list[str]:
    return [key for key in _PANELS if any(key in epoch for epoch in history)]


def curves(history: History, select_by: str) -> list[tuple[str, str]]:
    """(title, picture) for each figure that training recorded."""
    from matplotlib.figure import Figure

    pictures = []
    for key in _recorded(history):
        figure = Figure(_SIZE, layout="constrained")
        _draw(figure.add_subplot(), key, history, select_by, _GREY)
        pictures.append((_PANELS[key], _for_a_page(figure)))
    return pictures


def kept_curve(kept: list[dict[str, float]], key: str) -> str:
    """A picture of a metric on the most confident captions, against their share."""
    from matplotlib.figure import Figure

    figure = Figure(_SIZE, layout="constrained")
    axes: Any = figure.add_subplot()
    shares = [100 * point["share"] for point in kept]
    axes.plot(shares, [SCALE * point[key] for point in kept], **_STYLES["xe"])
    _frame(axes, "% kept, the most confident first", _GREY)
    return _for_a_page(figure)


def curves_pdf(history: History, select_by: str) -> bytes:
    from matplotlib.figure import Figure

    keys = _recorded(history)
    figure = Figure((_SIZE[0] * len(keys), _SIZE[1] + 0.3), layout="constrained")
    for key, axes in zip(keys, figure.subplots(1, len(keys), squeeze=False)[0], strict=True):
        _draw(axes, key, history, select_by, "black")
        axes.set_title(_PANELS[key], fontsize=10)
    return as_bytes(figure, "pdf")
