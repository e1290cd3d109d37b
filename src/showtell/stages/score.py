"""Predictions in COCO's format, and the report on them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from showtell import __version__
from showtell.datasets.items import photos_of_all
from showtell.datasets.objects import Objects
from showtell.datasets.predicted import cut_off_warning
from showtell.datasets.separation import copies_warning, cut_groups_warning
from showtell.decoding.results import scored_places
from showtell.errors import ShowtellError, counted, refuse, some
from showtell.io.files import read_json, write_arrays, write_json
from showtell.metrics.measurement import Evidence
from showtell.metrics.reliability import reliability
from showtell.metrics.scores import score, statistics
from showtell.metrics.tokens import plain_tokens
from showtell.metrics.unseen import note_unseen
from showtell.model_folder.folder import ModelFolder
from showtell.pretrained.locate import locate
from showtell.search.repeats import is_a_loop
from showtell.vision.picture_keys import window_in

log = logging.getLogger(__name__)

Json = dict[str, Any]


def predictions(decoded: Path, out: Path) -> None:
    written = read_json(decoded)["captions"]
    rows = [{"image_id": row["id"], "caption": row["caption"]} for row in written]
    write_json(out, rows, indent=0)


def run(
    dataset: str,
    model: str,
    split: str,
    metrics: list[str],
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
    unseen: Sequence[Path] = (),
    references_by: Sequence[str] = (),
    training_by: Sequence[str] = (),
    tokenized: bool = False,
) -> None:
    manifest = read_json(captions)
    result = read_json(decoded)
    checked = read_json(evidence) if evidence else {}
    folder = ModelFolder.open(trained) if trained else None

    written = [result["captions"][place] for place in scored_places(result)]
    seen = result.get("seen_in_training", [])
    if not written:
        raise ShowtellError(
            f"{model} was trained on all {len(seen)} images of {dataset}'s {split} split, so none "
            "is left to score it on. Give the data set other images, or other splits."
        )
    by_name = {item["name"]: item for item in manifest["images"]}
    names = [row["name"] for row in written]
    items = [by_name[name] for name in names]
    texts = [row["caption"] for row in written]
    references = [item["captions"] for item in items]
    known = _evidence(names, checked, photos)
    scores = score(texts, references, metrics, language, threads, tokenized, known)

    report: Json = {"format": None, "dataset": dataset, "model": model, "split": split}
    report |= scores.report()
    report["seen_in_training"] = len(seen)
    if seen:
        report["warnings"].append(
            f"Images that the model was trained on, or whose group it was, are left out of its "
            f"scores ({len(seen)}): {some(seen, 3)}."
        )
    copied = _copied(texts, training_captions, scores.language) if training_captions else None
    report["diagnostics"]["copied_from_training"] = copied
    report["diagnostics"] |= _diagnostics(split, written, result, manifest)
    report["provenance"] |= result["facts"] | {"showtell": __version__} | _provenance(folder)
    report["warnings"] += result["warnings"]
    report["warnings"] += _model_warnings(folder, tokenized)
    report["warnings"] += _caption_warnings(report["diagnostics"])
    _note_separation(report, manifest, result)
    if judge := checked.get("judge"):
        _note_judge(report, judge)
    _note_labellers(report, "references", references_by)
    _note_labellers(report, "training captions", folder.card.labelled_by if folder else training_by)
    _note_cut_off_labels(report, {captions, training_captions or captions})
    if whole := manifest.get("limited_from"):
        report["warnings"].append(f"A rehearsal, on {len(by_name)} of the set's {whole} images.")
    # A comparison may have to score a part of these images again.
    labels = {
        "domains": [item["domain"] or "" for item in items],
        "groups": [checked.get("groups", {}).get(name) or "" for name in names],
    }
    report |= scores.by_part(**labels)
    has_confidence = written[0].get("confidence") is not None
    report["confidence"] = (
        reliability(written, statistics(scores.counts)) if has_confidence else None
    )
    note_unseen(report, scores, [item["id"] for item in items], [*map(read_json, unseen)])

    for warning in report["warnings"]:
        log.warning("warning: %s", warning)
    if per_image:
        rows = scores.per_image([item["id"] for item in items])
        for row, caption in zip(rows, written, strict=True):
            row |= {key: caption.get(key) for key in ("log_prob", "confidence", "unfamiliar")}
        write_json(per_image, rows, indent=0)
    write_arrays(counts, scores.counts | labels)
    write_json(out, report, indent=1)


def _evidence(names: list[str], checked: Json, photos: Path | None) -> Evidence:
    found = Evidence(names)
    if objects := checked.get("objects"):
        found = replace(found, objects=Objects(*objects))
    listed = read_json(photos) if photos else {}
    if photos:
        wanted = photos_of_all(names)
        refuse("the metrics need every photo, and lack", [n for n in wanted if n not in listed])
        found = replace(found, photos={name: listed[name][1] for name in wanted})
    if judge := checked.get("judge"):
        from showtell.metrics.clipscore import Judge

        window = window_in(key for key, _ in listed.values())
        found = replace(found, judge=Judge(locate(judge["source"], judge["commit"]), window=window))
    return found


def _copied(texts: list[str], captions: Path, language: str) -> float:
    """The share of these captions that are training captions."""
    training = [item for item in read_json(captions)["images"] if item["split"] == "train"]
    seen = set(plain_tokens((text for item in training for text in item["captions"]), language))
    return sum(text in seen for text in plain_tokens(texts, language)) / len(texts)


def _diagnostics(split: str, written: list[Json], result: Json, manifest: Json) -> Json:
    """Those that only the pipeline knows."""
    skipped = dict(result.get("skipped_in_any_split", {}))
    if result["skipped_images"]:
        skipped[split] = result["skipped_images"]
    return {
        "cut_off": sum(not row["ended"] for row in written),
        "cut_off_in_a_loop": sum(not row["ended"] and is_a_loop(row["words"]) for row in written),
        "unmet_constraints": {row["name"]: row["unmet"] for row in written if row["unmet"]},
        "skipped_images": result["skipped_images"],
        "skipped_in_any_split": skipped,
        "left_out_images": manifest["left_out"],
    }


def _provenance(folder: ModelFolder | None) -> Json:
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


def _note_separation(report: Json, manifest: Json, result: Json) -> None:
    copies = manifest.get("training_copies", []) + result.get("training_copies", [])
    cut = manifest.get("cut_groups", [])
    report["diagnostics"] |= {"copies_left_out": len(copies), "groups_cut": len(cut)}
    if copies:
        report["warnings"].append(copies_warning(copies))
    if cut:
        report["warnings"].append(cut_groups_warning(manifest["kept_together"], cut))


def _note_judge(report: Json, judge: Json) -> None:
    provenance = report["provenance"]
    provenance["judge"] = {key: judge[key] for key in ("source", "sha256", "commit")}
    extractors = [network["extractor"] for network in provenance["networks"]]
    extractors.append(provenance.get("nearest", {}))
    if any(extractor.get("sha256") == judge["sha256"] for extractor in extractors):
        report["warnings"].append(
            f"The judge, {judge['source']}, is also this model's extractor or re-ranker, so "
            "CLIPScore favours it. Name another `judge:`."
        )


def _note_labellers(report: Json, what: str, models: Sequence[str]) -> None:
    if models:
        report["provenance"].setdefault("model_labelled", {})[what.replace(" ", "_")] = models
        report["warnings"].append(f"The {what} are model-labelled, by {some(models)}.")


def _note_cut_off_labels(report: Json, manifests: set[Path]) -> None:
    if "model_labelled" not in report["provenance"]:
        return
    if count := sum(len(read_json(path).get("cut_off", [])) for path in manifests):
        report["diagnostics"]["labels_cut_off"] = count
        report["warnings"].append(cut_off_warning(count))


def _model_warnings(folder: ModelFolder | None, tokenized: bool) -> list[str]:
    cards = [network.card for network in folder.networks()] if folder else []
    warnings = []
    if folder and tokenized and folder.card.wording != "tokens":
        warnings.append(
            "The data set is `tokenized`, and this model was trained on one that is not. Its "
            "capitals and marks may differ from the references', which lowers its scores."
        )
    if any(card.settings.scst.epochs and not card.settings.scst.reward_end for card in cards):
        warnings.append(
            "The reward had no end token, as in the authors' code. Captions that break off can "
            "gain up to 4 points of CIDEr by it: see the share of dangling endings."
        )
    return warnings


def _caption_warnings(diagnostics: Json) -> list[str]:
    warnings = [
        f"Skipped in the {split} split: {counted(count, 'missing or broken image')}."
        for split, count in diagnostics["skipped_in_any_split"].items()
    ]
    if loops := diagnostics["cut_off_in_a_loop"]:
        warnings.append(
            f"{loops} of the captions repeated themselves until the search cut them off. Train "
            "longer, or set `decode.no_repeat` to a few words, such as 4."
        )
    if count := diagnostics["cut_off"] - loops:
        warnings.append(
            f"The search cut off {count} of the captions; `decode.steps` gives it more words."
        )
    if unmet := diagnostics["unmet_constraints"]:
        warnings.append(
            f"The constraints were not met in {counted(len(unmet), 'caption')}: {some(unmet, 3)}."
        )
    return warnings
