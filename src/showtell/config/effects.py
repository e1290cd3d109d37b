"""Settings that change nothing, given the others. Each function maps dotted keys to the reason.

A key stands for all the settings below it too.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from showtell.config.data import Dataset, Extractor
from showtell.config.model import Attend, Meshed, Model, NetworkSettings, Scst

Unread = dict[str, str]

HARD_ATTENTION = ("train.reinforce", "train.entropy", "train.expectation", "train.samples")
SCST = tuple(f"scst.{key}" for key in Scst.model_fields if key != "epochs")
ROWS = ("network.rows", "network.unmasked")


def unread_by_model(model: Model, network: NetworkSettings | None, on_grid: bool) -> Unread:
    """`network` is the one that it really runs, if that is known."""
    if model.untrained:  # its settings refuse the other keys themselves
        draws = model.pretrained and model.temperature
        return {} if draws else {"seed": f"this `{model.untrained}:` model draws nothing"}
    unread = _unread_by_training(model, on_grid)
    is_hard = isinstance(network, Attend) and network.attention == "hard"
    if network and not is_hard:
        reason = "it is for hard attention, which this network does not have"
        unread = dict.fromkeys([*HARD_ATTENTION, "decode.glimpse"], reason) | unread
    if not (model.decode.consensus or model.weights):  # given weights may bring a consensus
        unread["decode.rerank"] = "it reorders the choice of `decode.consensus`, which is 0"
        unread["decode.less_likely"] = "it limits the choice of `decode.consensus`, which is 0"
    return unread


def _unread_by_training(model: Model, on_grid: bool) -> Unread:
    if model.weights or model.ensemble:
        keys = ["seed", "network", "word_vectors", "train", "scst"]
        keys += ["text.min_count", "text.vocabulary", "text.max_words", "text.punctuation"]
        if not model.decode.consensus:
            keys.append("text.captions_per_image")
        if model.weights:
            return dict.fromkeys(keys, "a model with `weights:` only decodes")
        return dict.fromkeys([*keys, "extractor"], "an ensemble's members have their own settings")
    unread: Unread = {}
    if model.init_from:
        reason = f"`init_from:` keeps the network and the word vectors of {model.init_from}"
        unread |= dict.fromkeys(["network", "word_vectors"], reason)
    elif on_grid:
        unread |= dict.fromkeys(ROWS, "a backbone's grid is read whole")
    if model.word_vectors and isinstance(model.network, Meshed):
        unread["network.scale_words"] = "`word_vectors:` are not scaled"
    if model.train.optimizer != "adam":
        unread["train.beta2"] = f"it is Adam's, and the optimizer is {model.train.optimizer}"
    if not model.scst.epochs:
        unread |= dict.fromkeys(SCST, "`scst.epochs` is 0, which leaves that stage out")
    return unread


def unread_by_extractor(extractor: Extractor) -> Unread:
    unread: Unread = {}
    if not extractor.backbone:
        unread |= dict.fromkeys(["crop", "grid", "summary"], "it is for a `backbone:`")
    if not extractor.detector:
        unread |= dict.fromkeys(["regions", "try_first"], "it is for a `detector:`")
    if extractor.imported:
        unread |= dict.fromkeys(["weights", "python"], "these features are only imported")
    if extractor.detector != "vg":
        unread["classes"] = "it is for `detector: vg`"
    if extractor.detector == "detr":
        unread["regions.proposals"] = "DETR has a fixed number of queries"
    if extractor.crop and extractor.crop.fit == "whole":
        unread["crop.resize"] = "it is for `fit: centre`"
    return unread


def unread_by_dataset(dataset: Dataset) -> Unread:
    needs = {"judge": "clipscore", "objects": "chair"}
    return {
        key: f"it is for the metric {metric}, which `metrics:` does not list"
        for key, metric in needs.items()
        if metric not in dataset.metrics
    }


def reason_for(key: str, unread: Unread) -> str | None:
    for above, reason in unread.items():
        if key == above or key.startswith(f"{above}."):
            return reason
    return None


def dotted_keys(settings: Mapping[str, Any]) -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from (f"{key}.{below}" for below in dotted_keys(value))
        else:
            yield str(key)
