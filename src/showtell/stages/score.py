"""Predictions in COCO's format, and the report on them."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from showtell import __version__
from showtell.config.choices import Metric
from showtell.datasets.objects import Objects
from showtell.errors import refuse, some
from showtell.io.files import read_json, write_arrays, write_json
from showtell.metrics.scores import Evidence, score
from showtell.metrics.tokens import plain_tokens
from showtell.model_folder.folder import ModelFolder
from showtell.pretrained.locate import locate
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
    trained: Path | None,
    decoded: Path,
    captions: Path,
    threads: int,
    out: Path,
    counts: Path,
    per_image: Path | None = None,
    training_captions: Path | None = None,
    evidence: Path | None = None,
    photos: Path | None = None,
    references_by: Sequence[str] = (),
    training_by: Sequence[str] = (),
) -> None:
    manifest, result = read_json(captions), read_json(decoded)
    folder = ModelFolder.open(trained) if trained else None
    checked = read_json(evidence) if evidence else {}
    by_name = {item["name"]: item for item in manifest["images"]}
    written = result["captions"]
    items = [by_name[one["name"]] for one in written]
    texts = [one["caption"] for one in written]
    seen = _evidence([item["name"] for item in items], checked, photos)
    references = [item["captions"] for item in items]
    scores = score(texts, references, metrics, language, threads, evidence=seen)

    report: dict[str, Any] = {"format": None, "dataset": dataset, "model": model, "split": split}
    report |= scores.report()
    skipped = {split: result["skipped_images"]} if result["skipped_images"] else {}
    report["diagnostics"] |= {
        "copied_from_training": training_captions and _copied(texts, training_captions, language),
        "cut_off": sum(not one["ended"] for one in written),
        "unmet_constraints": {one["name"]: one["unmet"] for one in written if one["unmet"]},
        "skipped_images": result["skipped_images"],
        "skipped_in_any_split": result.get("skipped_in_any_split", {}) | skipped,
        "left_out_images": manifest["left_out"],
    }
    provenance = report["provenance"]
    provenance |= result["facts"] | {"showtell": __version__} | _provenance(folder)
    report["warnings"] += result["warnings"] + _warnings(dataset, folder, report["diagnostics"])
    if judge := checked.get("judge"):
        provenance["judge"] = {key: judge[key] for key in ("source", "sha256", "commit")}
        read = [n["extractor"] for n in provenance["networks"]] + [provenance.get("nearest", {})]
        if judge["sha256"] in (extractor.get("sha256") for extractor in read):
            report["warnings"].append(
                f"The judge, {judge['source']}, is also this model's extractor or re-ranker, so "
                "CLIPScore favours it. Name another `judge:`."
            )
    labelled = {
        "references": references_by,
        "training captions": folder.card.labelled_by if folder else training_by,
    }
    for what, models in labelled.items():
        if models:
            provenance.setdefault("model_labelled", {})[what.replace(" ", "_")] = models
            report["warnings"].append(f"The {what} are model-labelled, by {some(models)}.")
    if whole := manifest.get("limited_from"):
        report["warnings"].append(f"A rehearsal, on {len(by_name)} of the set's {whole} images.")
    if domains := scores.by_domain([item["domain"] for item in items]):
        report["domains"] = domains
    if groups := checked.get("groups"):
        report["groups"] = scores.by_group([groups[item["name"]] for item in items])
    for warning in report["warnings"]:
        log.warning("warning: %s", warning)
    if per_image:
        each = zip(scores.per_image([item["id"] for item in items]), written, strict=True)
        write_json(per_image, [s | {"log_prob": one["log_prob"]} for s, one in each], indent=0)
    write_arrays(counts, scores.counts)
    write_json(out, report, indent=1)


def _evidence(names: list[str], checked: dict[str, Any], photos: Path | None) -> Evidence:
    found = Evidence(names, Objects(*checked["objects"]) if checked.get("objects") else None)
    if photos:
        from showtell.metrics.clipscore import Judge

        listed, judge = read_json(photos), checked["judge"]
        refuse("clipscore needs every photo, and lacks", [n for n in names if n not in listed])
        found.photos = [listed[name][1] for name in names]
        found.judge = Judge(locate(judge["source"], judge["commit"]))
    return found


def _copied(texts: list[str], captions: Path, language: str) -> float:
    training = [i for i in read_json(captions)["images"] if i["split"] == "train"]
    seen = set(plain_tokens((c for item in training for c in item["captions"]), language))
    return sum(text in seen for text in plain_tokens(texts, language)) / len(texts)


def _provenance(folder: ModelFolder | None) -> dict[str, Any]:
    if not folder:
        return {"decode": None, "networks": []}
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
    return {"decode": decode, "networks": networks}


def _warnings(dataset: str, folder: ModelFolder | None, diagnostics: dict[str, Any]) -> list[str]:
    cards, warnings = [network.card for network in folder.networks()] if folder else [], []
    coco_trained = [PUBLISHED[kind] for kind in ("frcnn", "detectron2", "detr")]
    if dataset == "coco" and any(card.extractor.weights in coco_trained for card in cards):
        warnings.append(
            "The detector was trained on COCO and has seen 4,407 of the 5,000 test images. The "
            "published figures rest on Visual Genome features, and are not comparable."
        )
    if any(card.settings.scst.epochs and not card.settings.scst.reward_end for card in cards):
        warnings.append(
            "The reward had no end token, as in the authors' code. Captions that break off can "
            "gain up to 4 points of CIDEr by it: see the share of dangling endings."
        )
    for split, count in diagnostics["skipped_in_any_split"].items():
        warnings.append(f"{count} missing or broken images of the {split} split were skipped.")
    if count := diagnostics["cut_off"]:
        warnings.append(
            f"The search cut off {count} of the captions; `decode.steps` gives it more words."
        )
    if unmet := diagnostics["unmet_constraints"]:
        warnings.append(
            f"{len(unmet)} captions could not meet their constraints: {some(unmet, 3)}."
        )
    return warnings
