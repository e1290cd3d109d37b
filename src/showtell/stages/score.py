"""Predictions in COCO's format, and the report on them."""

import logging
from pathlib import Path
from typing import Any

from showtell import __version__
from showtell.config.choices import Metric
from showtell.errors import some
from showtell.io.files import read_json, write_arrays, write_json
from showtell.metrics.scores import score
from showtell.metrics.tokens import plain_tokens
from showtell.model_folder.folder import ModelFolder
from showtell.vision.identity import PUBLISHED

log = logging.getLogger(__name__)


def predictions(decoded: Path, out: Path) -> None:
    captions = read_json(decoded)["captions"]
    write_json(out, [{"image_id": c["id"], "caption": c["caption"]} for c in captions], indent=0)


def run(
    dataset: str,
    model: str,
    split: str,
    metrics: list[Metric],
    language: str,
    trained: Path,
    decoded: Path,
    captions: Path,
    training_captions: Path,
    threads: int,
    out: Path,
    per_image: Path | None = None,
    counts: Path | None = None,
) -> None:
    manifest, result, folder = read_json(captions), read_json(decoded), ModelFolder.open(trained)
    by_name = {item["name"]: item for item in manifest["images"]}
    written = result["captions"]
    items = [by_name[one["name"]] for one in written]
    texts = [one["caption"] for one in written]
    scores = score(texts, [item["captions"] for item in items], metrics, language, threads)

    training = [i for i in read_json(training_captions)["images"] if i["split"] == "train"]
    seen = set(plain_tokens((c for item in training for c in item["captions"]), language))
    report: dict[str, Any] = {"format": None, "dataset": dataset, "model": model, "split": split}
    report |= scores.report()
    skipped = {split: result["skipped_images"]} if result["skipped_images"] else {}
    report["diagnostics"] |= {
        "copied_from_training": sum(t in seen for t in plain_tokens(texts, language)) / len(texts),
        "cut_off": sum(not one["ended"] for one in written),
        "unmet_constraints": {one["name"]: one["unmet"] for one in written if one["unmet"]},
        "skipped_images": result["skipped_images"],
        "skipped_in_any_split": result.get("skipped_in_any_split", {}) | skipped,
        "left_out_images": manifest["left_out"],
    }
    report["provenance"] |= result["facts"] | _provenance(folder)
    report["warnings"] += result["warnings"] + _warnings(dataset, folder, report["diagnostics"])
    if whole := manifest.get("limited_from"):
        report["warnings"].append(f"A rehearsal, on {len(by_name)} of the set's {whole} images.")
    if domains := scores.by_domain([item["domain"] for item in items]):
        report["domains"] = domains
    for warning in report["warnings"]:
        log.warning("warning: %s", warning)
    if per_image and counts:
        each = zip(scores.per_image([item["id"] for item in items]), written, strict=True)
        write_json(per_image, [s | {"log_prob": one["log_prob"]} for s, one in each], indent=0)
        write_arrays(counts, scores.counts)
    write_json(out, report, indent=1)


def _provenance(folder: ModelFolder) -> dict[str, Any]:
    networks = [
        {
            "settings": network.card.settings.model_dump(mode="json"),
            "extractor": network.card.extractor.model_dump(),
            "weights_sha256": network.weights_digest(),
            "vocabulary": len(network.vocabulary),
        }
        for network in folder.networks()
    ]
    decode = folder.card.settings.decode.model_dump(mode="json")
    return {"showtell": __version__, "decode": decode, "networks": networks}


def _warnings(dataset: str, folder: ModelFolder, diagnostics: dict[str, Any]) -> list[str]:
    cards, warnings = [network.card for network in folder.networks()], []
    coco_trained = [PUBLISHED[kind] for kind in ("frcnn", "detectron2", "detr")]
    if dataset == "coco" and any(card.extractor.weights in coco_trained for card in cards):
        warnings.append(
            "The detector was trained on COCO and has seen 4,407 of the 5,000 test images. The "
            "published figures rest on Visual Genome features, and are not comparable."
        )
    if any(card.settings.scst.epochs and not card.settings.scst.reward_end for card in cards):
        warnings.append(
            "The reward had no end token, as in the authors' code. Captions that break off can "
            "gain up to 0.04 CIDEr by it: see the share of dangling endings."
        )
    for split, count in diagnostics["skipped_in_any_split"].items():
        warnings.append(f"{count} missing or broken images of the {split} split were skipped.")
    if count := diagnostics["cut_off"]:
        warnings.append(f"{count} captions were cut off at the step limit.")
    if unmet := diagnostics["unmet_constraints"]:
        warnings.append(
            f"{len(unmet)} captions could not meet their constraints: {some(unmet, 3)}."
        )
    return warnings
