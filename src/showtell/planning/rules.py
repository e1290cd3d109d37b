"""Each rule of workflow/rules/: the function that plans its jobs, and what they need.

The rules, the cluster profiles, `fetch` and `doctor` all take the needs from here.
"""

from collections.abc import Callable
from typing import NamedTuple

from showtell.cache.jobs import Job
from showtell.planning import captioning, data, features, models, reports


class Rule(NamedTuple):
    # Takes the catalog and the wildcards. A job that is named by its {key} has no such function:
    # it is found among the jobs that a model needs.
    plan: Callable[..., Job] | None
    gpu: bool = False
    network: bool = False


RULES = {
    "download": Rule(data.download, network=True),
    "download_photos": Rule(data.download_photos, network=True),
    "scenes": Rule(data.scenes),
    "unpack": Rule(data.unpack),
    "captions": Rule(data.captions),
    "photos": Rule(data.photos),
    "weights": Rule(features.weights, network=True),
    "crop": Rule(features.crop),
    "extract_grid": Rule(features.extract_grid, gpu=True),
    "try_detector": Rule(features.try_detector, gpu=True),
    "extract_regions": Rule(features.extract_regions, gpu=True),
    "detect": Rule(features.detect, gpu=True),
    "import_features": Rule(features.import_features),
    "store": Rule(features.store),
    "word_vectors": Rule(None, network=True),
    "tokens": Rule(None),
    "same_words": Rule(models.same_words),
    "same_features": Rule(None),
    "check_network": Rule(None),
    "train": Rule(None, gpu=True),
    "scst": Rule(None, gpu=True),
    "neighbours": Rule(None),
    "model": Rule(models.model_folder, gpu=True),
    "checkpoint": Rule(None, network=True),
    "generate": Rule(captioning.generate, gpu=True),
    "outside": Rule(captioning.outside),
    "decode": Rule(captioning.decode, gpu=True),
    "predictions": Rule(captioning.predictions),
    "spice_jars": Rule(reports.spice_jars, network=True),
    "unseen": Rule(reports.unseen, network=True),
    "evidence": Rule(reports.evidence),
    "score": Rule(reports.score),
    "score_val": Rule(reports.score_val),
    "page": Rule(reports.page),
    "curves": Rule(reports.curves),
    "compare": Rule(reports.compare),
    "audit": Rule(reports.audit),
}
