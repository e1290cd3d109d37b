"""How pages, tables and curves name a metric and write its value."""

from collections.abc import Iterable

from showtell.config.metrics import COLUMNS

SCALE = 100  # as papers print them; reports keep pycocoevalcap's fractions
_NO_METRICS = {"log_prob": "log-probability", "confidence": "confidence"}


def label(key: str) -> str:
    return _NO_METRICS.get(key) or COLUMNS[key].label


def scaled(value: float | None) -> str:
    return "–" if value is None else f"{SCALE * value:.1f}"


def by_importance(keys: Iterable[str]) -> list[str]:
    """CIDEr first and the minor columns last, since a narrow screen shows only the first few."""
    return sorted(keys, key=lambda key: (key != "CIDEr", COLUMNS[key].minor))
