"""A data set's likely mistakes, as a table and as a page. It changes nothing."""

import csv
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from showtell.audit.findings import Audit, Finding
from showtell.datasets.items import item_name
from showtell.datasets.languages import language_of
from showtell.figures.gallery import photo_paths, shown_item
from showtell.figures.html import picture, render
from showtell.io.files import read_json, write_bytes
from showtell.io.text import as_cell
from showtell.vision.store import Store

SHOWN = 60  # of each kind, which bounds the page's size
SHOWN_COPIES = 4  # of one photo
DOUBTFUL = 0.25  # a caption's score, from which the page counts it
FEW_IMAGES = 300


def run(
    dataset: str,
    language: str,
    captions: Path,
    features: Path,
    photos: Path | None,
    threads: int,
    out: Path,
    table: Path,
) -> None:
    manifest = read_json(captions)
    left_out = manifest.get("training_copies", [])
    items = manifest["images"] + [{"name": n, "split": "train", "captions": []} for n in left_out]
    paths = photo_paths(photos)
    with Store(features) as store:
        audit = Audit(store, items, paths, threads)
        findings = audit.findings()
    write_bytes(table, _as_csv(findings).encode("utf-8-sig"))

    texts = [finding for finding in findings if finding.finding == "caption"]
    odd = [finding for finding in findings if finding.finding == "photo"]
    same = _sets_of_copies(audit, findings, set(left_out))
    render(
        "audit.html",
        out,
        dataset=dataset,
        extractor=store.extractor.name,
        language=language_of([finding.caption for finding in texts], language),
        images=len(audit.items),
        is_small=len(audit.items) < FEW_IMAGES,
        has_pixels=bool(audit.listed),
        left_out=set(left_out),
        doubtful_from=DOUBTFUL,
        doubtful=sum(finding.score >= DOUBTFUL for finding in texts),
        crossing=sum(bool(copies[0].note) for copies in same),
        counts={"caption": len(texts), "copy": len(same), "photo": len(odd)},
        cards={
            "caption": [_card([finding], paths) for finding in texts[:SHOWN]],
            "copy": [_card(copies, paths) for copies in same[:SHOWN]],
            "photo": [_card([finding], paths) for finding in odd[:SHOWN]],
        },
    )


def _as_csv(findings: list[Finding]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(Finding._fields)
    for finding in findings:
        writer.writerow(as_cell(c) if isinstance(c, str) else f"{c:.6f}" for c in finding)
    return text.getvalue()


def _sets_of_copies(
    audit: Audit, findings: list[Finding], left_out: set[str]
) -> list[list[Finding]]:
    """Those that cross splits come first, and among them those that are still trained on."""
    sets = defaultdict(list)
    for finding in findings:
        if finding.finding == "copy":
            sets[audit.first_copy[audit.places[finding.image]]].append(finding)

    def harmlessness(copies: list[Finding]) -> tuple[bool, bool]:
        return not copies[0].note, any(copy.image in left_out for copy in copies)

    return sorted(sets.values(), key=harmlessness)


def _card(findings: list[Finding], paths: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    shown = findings[:SHOWN_COPIES]
    name = item_name(finding.image for finding in shown)
    photo = shown_item(name, paths)
    return {
        "name": name,
        "photo": photo and picture(photo.image),
        "findings": shown,
        "more": len(findings) - len(shown),
    }
