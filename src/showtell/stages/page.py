"""One model's report, for people."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from showtell.config.metrics import COLUMNS
from showtell.decoding.results import scored_places
from showtell.errors import ShowtellError
from showtell.figures.attention import points_somewhere
from showtell.figures.curves import STAGES, curves, curves_pdf, kept_curve, kept_epoch
from showtell.figures.gallery import MOST_WORDS, choose, photo_paths, shown_item, words_with_shades
from showtell.figures.html import picture, render
from showtell.io.files import read_json, write_bytes
from showtell.metrics.reliability import GOOD
from showtell.model_folder.folder import ModelFolder
from showtell.nets.papers import paper_row


def run(
    report: Path,
    per_image: Path,
    decoded: Path,
    attention: Path,
    trained: Path | None,
    captions: Path,
    photos: Path | None,
    language: str,
    comparisons: list[str],
    title: str,
    out: Path,
    links: Sequence[str] = (),
) -> None:
    """`links` are those of its `comparisons` that are built, or that this run builds."""
    summary = read_json(report)
    scores = read_json(per_image)
    written = read_json(decoded)
    scored = scored_places(written)
    references = {item["name"]: item["captions"] for item in read_json(captions)["images"]}
    paths = photo_paths(photos)
    arrays = np.load(attention)
    no_attention = _why_no_attention(arrays, bool(paths), bool(trained))
    ranked_by = _ranked_by(summary["metrics"])

    def example(place: int) -> dict[str, object]:
        """`place` counts the images that are scored."""
        row = written["captions"][scored[place]]
        name = row["name"]
        photo = shown_item(name, paths)
        its_keys = [key for key in arrays if key.endswith(f" {scored[place]}")]
        its_arrays = {key.split()[0]: arrays[key] for key in its_keys}
        shaded = None if no_attention else photo
        invented = scores[place].get("invented", ())
        return {
            "name": name,
            "photo": photo and picture(photo.image),
            "words": words_with_shades(
                row["caption"], row["words"], its_arrays, shaded, written["style"], invented
            ),
            "score": scores[place].get(ranked_by),
            "log_prob": row["log_prob"],
            "confidence": row.get("confidence"),
            "unfamiliar": row.get("unfamiliar"),
            "references": references[name],
        }

    merits = {}  # for each way to sort, a figure for each image; higher is better
    if ranked_by:
        sign = -1 if COLUMNS[ranked_by].lower_is_better else 1
        merits[ranked_by] = [sign * image[ranked_by] for image in scores]
    for key in ("confidence", "log_prob"):
        if scores[0].get(key) is not None:
            merits[key] = [image[key] for image in scores]
    groups = choose(merits, len(scores))
    shown = {place for by_key in groups.values() for group in by_key.values() for place in group}
    folder = ModelFolder.open(trained) if trained else None
    history = folder.history if folder else []
    select_by = folder.card.settings.train.select_by if folder else ""
    render(
        "model.html",
        out,
        report=summary,
        language=summary["provenance"].get("language", language),
        title=title,
        linked=links,
        unbuilt=[name for name in comparisons if name not in links],
        paper=paper_row(summary),
        curves=curves(history, select_by),
        kept=kept_epoch(history, select_by),
        stages=STAGES,
        kept_curves=_kept_curves(summary, ranked_by),
        good=GOOD,
        no_attention=no_attention,
        most_words=MOST_WORDS,
        has_gates="gates 0" in arrays,
        has_marks="invented" in scores[0],
        sort_keys=list(merits),
        groups=groups,
        examples={place: example(place) for place in shown},
        ranked_by=ranked_by,
        provenance=json.dumps(summary["provenance"], indent=1, ensure_ascii=False),
    )


def _kept_curves(summary: dict[str, Any], ranked_by: str | None) -> dict[str, str]:
    """For the main score, and for invented objects if they were counted."""
    if not summary.get("confidence"):
        return {}
    kept = summary["confidence"]["kept"]
    return {key: kept_curve(kept, key) for key in (ranked_by, "CHAIRs") if key and key in kept[0]}


def _ranked_by(metrics: dict[str, float | None]) -> str | None:
    """CIDEr, or else the last score that there is, if possible one for which higher is better."""
    known = [key for key, value in metrics.items() if value is not None]
    if "CIDEr" in known:
        return "CIDEr"
    choices = [key for key in known if not COLUMNS[key].lower_is_better] or known
    return choices[-1] if choices else None


def _why_no_attention(arrays: Mapping[str, np.ndarray], has_photos: bool, has_network: bool) -> str:
    if not has_network:
        return "this model is not a network that was trained here"
    if "attention 0" not in arrays:
        return "its network gives no attention, or the split has no references"
    if not has_photos:
        return "there are no photos to draw it on"
    if not any(points_somewhere(arrays[key]).any() for key in arrays if key.startswith("boxes")):
        return "its features came without boxes, so no row has a place in the photo"
    return ""


def pdf(trained: Path, out: Path) -> None:
    folder = ModelFolder.open(trained)
    if not folder.history:
        raise ShowtellError(f"{trained} has no training of its own to draw. Ask for a member's.")
    write_bytes(out, curves_pdf(folder.history, folder.card.settings.train.select_by))
