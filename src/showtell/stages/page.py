"""One model's report, for people."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from showtell.errors import ShowtellError
from showtell.figures.attention import points_somewhere
from showtell.figures.curves import STAGES, curves, curves_pdf, kept_epoch
from showtell.figures.gallery import MOST_WORDS, choose, photo_paths, shown_photo, words_with_shades
from showtell.figures.html import picture, render
from showtell.io.files import read_json, write_bytes
from showtell.metrics.scores import LOWER_IS_BETTER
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
    out: Path,
) -> None:
    summary, scores, written = map(read_json, (report, per_image, decoded))
    references = {item["name"]: item["captions"] for item in read_json(captions)["images"]}
    known = [name for name, value in summary["metrics"].items() if value is not None]
    higher = [name for name in known if name not in LOWER_IS_BETTER]
    ranked_by = "CIDEr" if "CIDEr" in known else (higher or known or [None])[-1]
    paths, arrays = photo_paths(photos), np.load(attention)
    no_attention = _why_no_attention(arrays, bool(paths), bool(trained))

    def example(i: int) -> dict[str, object]:
        name, words = (written["captions"][i][key] for key in ("name", "words"))
        photo = shown_photo(paths[name]) if name in paths else None
        own = {key.split()[0]: arrays[key] for key in arrays if key.endswith(f" {i}")}
        shaded, invented = None if no_attention else photo, scores[i].get("invented", ())
        return {
            "name": name,
            "photo": photo and picture(photo),
            "words": words_with_shades(words, own, shaded, written["style"], invented),
            "score": scores[i].get(ranked_by),
            "log_prob": scores[i]["log_prob"],
            "references": references[name],
        }

    keys = [key for key in (ranked_by, "log_prob") if key and scores[0][key] is not None]
    values = {key: [s[key] * (-1 if key in LOWER_IS_BETTER else 1) for s in scores] for key in keys}
    groups = choose(values, len(scores))
    shown = {i for by_key in groups.values() for group in by_key.values() for i in group}
    folder = ModelFolder.open(trained) if trained else None
    training = (folder.history, folder.card.settings.train.select_by) if folder else ([], "")
    render(
        "model.html",
        out,
        report=summary,
        language=language,
        comparisons=comparisons,
        paper=paper_row(summary),
        curves=curves(*training),
        kept=kept_epoch(*training),
        stages=STAGES,
        no_attention=no_attention,
        most_words=MOST_WORDS,
        has_gates="gates 0" in arrays,
        sort_keys=keys,
        groups=groups,
        examples={i: example(i) for i in shown},
        ranked_by=ranked_by,
        provenance=json.dumps(summary["provenance"], indent=1, ensure_ascii=False),
    )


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
    if not (folder := ModelFolder.open(trained)).history:
        raise ShowtellError(f"{trained} has no training of its own to draw. Ask for a member's.")
    write_bytes(out, curves_pdf(folder.history, folder.card.settings.train.select_by))
