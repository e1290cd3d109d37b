"""One model's report, for people."""

import json
from pathlib import Path

import numpy as np

from showtell.figures.curves import curves
from showtell.figures.gallery import choose, photo_paths, shown_photo, words_with_shades
from showtell.figures.html import picture, render
from showtell.io.files import read_json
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
    out: Path,
) -> None:
    summary, scores, written = map(read_json, (report, per_image, decoded))
    references = {item["name"]: item["captions"] for item in read_json(captions)["images"]}
    known = [name for name, value in summary["metrics"].items() if value is not None]
    higher = [name for name in known if name not in LOWER_IS_BETTER]
    ranked_by = "CIDEr" if "CIDEr" in known else (higher or known or ["log_prob"])[-1]
    paths, arrays = photo_paths(photos), np.load(attention)

    def example(i: int) -> dict[str, object]:
        name, words = (written["captions"][i][key] for key in ("name", "words"))
        photo = shown_photo(paths.get(name))
        own = {key.split()[0]: arrays[key] for key in arrays if key.endswith(f" {i}")}
        return {
            "name": name,
            "photo": picture(photo),
            "words": words_with_shades(
                words, own, photo, written["style"], scores[i].get("invented", ())
            ),
            "score": scores[i][ranked_by],
            "log_prob": scores[i]["log_prob"],
            "references": references[name],
        }

    keys = [key for key in (ranked_by, "log_prob") if scores[0][key] is not None]
    groups = {k: choose([s[k] * (-1 if k in LOWER_IS_BETTER else 1) for s in scores]) for k in keys}
    if len(groups) > 1:
        del groups["log_prob"]["Random"]
    examples = {i: example(i) for by in groups.values() for group in by.values() for i in group}
    render(
        "model.html",
        out,
        report=summary,
        paper=paper_row(summary),
        curves=curves(ModelFolder.open(trained).history if trained else []),
        has_attention=bool(arrays),
        has_gates="gates 0" in arrays,
        gallery={
            key: {title: [examples[i] for i in g] for title, g in by.items()}
            for key, by in groups.items()
        },
        ranked_by=ranked_by,
        provenance=json.dumps(summary["provenance"], indent=1, ensure_ascii=False),
    )
