"""Scores on the images of COCO that a COCO-trained detector never saw."""

from collections.abc import Sequence
from typing import Any

from showtell.metrics.scores import Scores

NOT_COMPARABLE = "The published figures rest on Visual Genome features, and are not comparable."


def note_unseen(
    report: dict[str, Any], scores: Scores, ids: Sequence[int | str], receipts: list[dict[str, Any]]
) -> None:
    """The rule `unseen` has left a receipt for each of the model's detectors."""
    listed = next((receipt for receipt in receipts if receipt["coco_trained"]), None)
    if not listed:
        return
    if listed["ids"] is None:
        report["warnings"].append(
            "The detector was trained on COCO and has seen most of these images. "
            f"{NOT_COMPARABLE} The others are not scored apart: {listed['cause']}"
        )
        return
    held_out = set(map(str, listed["ids"]))
    labels = ["unseen" if str(image) in held_out else None for image in ids]
    # CIDEr keeps the whole split's word weights, so that the two scores can be compared.
    report["unseen"] = scores.by_group(labels).get("unseen", {"images": 0})
    seen = len(ids) - report["unseen"]["images"]
    report["warnings"].append(
        f"The detector was trained on COCO and has seen {seen:,} of these {len(ids):,} images; "
        f"`unseen` scores the others. {NOT_COMPARABLE}"
    )
