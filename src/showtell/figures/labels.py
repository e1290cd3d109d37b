"""How pages, tables and curves name a metric and write its value."""

from collections.abc import Iterable

SCALE = 100  # as papers print them; reports keep pycocoevalcap's fractions
_LABELS = {f"Bleu_{n}": f"BLEU-{n}" for n in range(1, 5)} | {
    "ROUGE_L": "ROUGE-L",
    "log_prob": "log-probability",
}
_LAST = ("Bleu_1", "Bleu_2", "Bleu_3")


def label(name: str) -> str:
    return _LABELS.get(name, name)


def scaled(value: float | None) -> str:
    return "–" if value is None else f"{SCALE * value:.1f}"


def by_importance(names: Iterable[str]) -> list[str]:
    """A narrow screen shows only the first."""
    return sorted(names, key=lambda name: (name != "CIDEr", name in _LAST))
