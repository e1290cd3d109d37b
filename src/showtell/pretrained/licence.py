"""The licence that pretrained weights state for themselves."""

import re
from contextlib import suppress
from pathlib import Path

import yaml

from showtell.io.files import read_json
from showtell.pretrained.hub import fetch_file
from showtell.pretrained.locate import is_hub_name

CARD = "README.md"
# From the cards of the presets' backbones, so that their export needs no network.
KNOWN = {
    "facebook/dinov2-small": "apache-2.0",
    "google/siglip-base-patch16-224": "apache-2.0",
    "google/siglip2-base-patch16-224": "apache-2.0",
}


def licence_of(weights: Path, source: str, commit: str | None) -> str | None:
    """Such as `apache-2.0`: from timm's config, or the model card, which is fetched if need be."""
    if weights.is_file():
        return None
    stated: object = KNOWN.get(source)
    if not stated and (config := weights / "config.json").exists():
        stated = read_json(config).get("pretrained_cfg", {}).get("license")
    if not stated:
        card: Path | None = weights / CARD
        if is_hub_name(source) and not (weights / CARD).exists():
            card = fetch_file(source, CARD, commit)
        stated = _in_card(card) if card else None
    return stated if isinstance(stated, str) and re.fullmatch(r"[\w.+-]+", stated) else None


def _in_card(card: Path) -> object:
    from huggingface_hub import metadata_load

    with suppress(OSError, ValueError, yaml.YAMLError):  # it then states none
        return (metadata_load(card) or {}).get("license")
    return None
