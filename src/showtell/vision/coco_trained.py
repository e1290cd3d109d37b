"""The published detectors that were trained on COCO's train2017, and the images that it lacks."""

import hashlib
import json
from pathlib import Path

from showtell.errors import ShowtellError
from showtell.io.text import read_text
from showtell.vision.identity import PUBLISHED, ExtractorId

# How the digests of the published files begin. The first two have that in their names.
SHA256 = {"frcnn": "258fb6c6", "detr": "830f5e2eeaada8c8"}
MD5 = {"detectron2": "298dad"}
KINDS = (*SHA256, *MD5)


def is_coco_trained(identity: ExtractorId, model: Path) -> bool:
    """Told by the weights' content, wherever they came from."""
    kind = identity.settings.get("detector")
    if kind in MD5:
        with identity.locate(model).open("rb") as file:
            return hashlib.file_digest(file, "md5").hexdigest().startswith(MD5[kind])
    if identity.weights == PUBLISHED["detr"]:  # its repository also has them in an older format
        return True
    return kind in SHA256 and str(identity.sha256).startswith(SHA256[kind])


def read_image_ids(path: Path) -> list[int]:
    try:
        return sorted(int(image["id"]) for image in json.loads(read_text(path))["images"])
    except (ValueError, LookupError, TypeError, RecursionError, OverflowError):
        raise ShowtellError(
            f"{path}: not one of COCO's annotation files, whose `images` each have an `id`."
        ) from None
