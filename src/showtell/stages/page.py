"""One model's report, for people."""

import json
from pathlib import Path

from showtell.decoding.stored import caption_stored
from showtell.devices import CPU
from showtell.figures.attention import style_of
from showtell.figures.curves import curves
from showtell.figures.gallery import choose, photo_paths, shown_photo, words_with_shades
from showtell.figures.html import picture, render
from showtell.figures.published import paper_row
from showtell.files import check_format, read_json
from showtell.folder import ModelFolder
from showtell.store import Store


def run(
    report: Path,
    per_image: Path,
    decoded: Path,
    model: Path,
    captions: Path,
    features: list[Path],
    detections: Path | None,
    photos: Path | None,
    out: Path,
) -> None:
    summary, scores, folder = read_json(report), read_json(per_image), ModelFolder.open(model)
    check_format(summary["format"], report)
    names = [one["name"] for one in read_json(decoded)["captions"]]
    references = {item["name"]: item["captions"] for item in read_json(captions)["images"]}
    ranked_by = "CIDEr" if "CIDEr" in scores[0] else list(scores[0])[-1]
    paths, style = photo_paths(photos), style_of(folder.networks()[0].card)

    groups = choose([image[ranked_by] for image in scores])
    chosen = [i for group in groups.values() for i in group]
    stores, found = [*map(Store, features)], Store(detections) if detections else None
    explained = caption_stored(folder, [names[i] for i in chosen], stores, found, CPU, explain=True)
    examples = {}
    for i, caption in zip(chosen, explained, strict=True):
        photo = shown_photo(paths.get(names[i]))
        examples[i] = {
            "name": names[i],
            "photo": picture(photo),
            "words": words_with_shades(caption, photo, style),
            "score": scores[i][ranked_by],
            "references": references[names[i]],
        }
    render(
        "model.html",
        out,
        report=summary,
        paper=paper_row(summary),
        curves=curves(folder.history),
        gallery={title: [examples[i] for i in group] for title, group in groups.items()},
        ranked_by=ranked_by,
        provenance=json.dumps(summary["provenance"], indent=1, ensure_ascii=False),
    )
