"""An export's README.md: a model card in Hugging Face's form."""

import re
import shlex
from pathlib import Path
from typing import Any

import jinja2
import yaml

from showtell import __version__
from showtell.datasets.languages import UNKNOWN
from showtell.export.bundle import is_published, public_name
from showtell.export.scores import Scores
from showtell.io.files import write_bytes
from showtell.model_folder.folder import ModelFolder
from showtell.pretrained.licence import CARD, licence_of
from showtell.pretrained.locate import is_hub_name
from showtell.vision.identity import ExtractorId

Json = dict[str, Any]
NETWORKS = {
    "attend": "Show, Attend and Tell (Xu et al., 2015)",
    "meshed": "the Meshed-Memory Transformer (Cornia et al., 2020)",
    "own": "a network of its maker's own",
}


def write_card(model: ModelFolder, scores: Scores | None, out: Path, **facts: Any) -> None:
    """`facts` say what kind of export it is; see card.md."""
    cards = [network.card for network in model.networks()]
    identities = model.photo_extractors()
    distinct = {identity.key: identity for identity in identities if identity.sha256}
    extractors = [_described(identity, model.path) for identity in distinct.values()]
    kinds = [card.settings.network.kind for card in cards if card.settings.network]
    name = _plain(model.path.absolute().name)

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"plain": _plain, "quoted": shlex.quote}
    text = environment.get_template("card.md").render(
        facts,
        name=name,
        version=__version__,
        metadata=_metadata(name, model, extractors, scores),
        card=model.card,
        networks=[NETWORKS[kind] for kind in dict.fromkeys(kinds)],
        has_vectors=any(card.vectors_source for card in cards),
        has_confidence=model.confidence is not None,
        vocabulary=model.vocabulary,
        trained_on=model.trained_on,
        extractors=extractors,
        scores=scores,
    )
    write_bytes(out / CARD, text.encode())


def _plain(name: object) -> str:
    """Without what Markdown, HTML or a shell would read as more than text."""
    return re.sub(r"[^\w./-]", "-", str(name))


def _described(identity: ExtractorId, model: Path) -> Json:
    source = str(identity.weights)
    return {
        "name": public_name(identity),
        "is_published": is_published(source),
        "hub_name": source if is_hub_name(source) else None,
        "licence": licence_of(identity.locate(model), source, identity.commit),
    }


def _metadata(name: str, model: ModelFolder, extractors: list[Json], scores: Scores | None) -> str:
    """It states no licence, which is for the maker to choose."""
    stated: Json = {
        "pipeline_tag": "image-to-text",
        "library_name": "showtell",
        "tags": ["image-captioning"],
    }
    if model.card.language != UNKNOWN:
        stated["language"] = [model.card.language]
    if bases := [each["hub_name"] for each in extractors if each["hub_name"]]:
        stated["base_model"] = list(dict.fromkeys(bases))
    if scores:
        dataset = _plain(scores.dataset)
        metrics = [
            {"type": metric.name.lower(), "name": metric.name, "value": float(metric.value)}
            for metric in scores.metrics
        ]
        result = {
            "task": {"type": "image-to-text"},
            "dataset": {"type": dataset, "name": dataset, "split": _plain(scores.split)},
            "metrics": metrics,
        }
        stated["model-index"] = [{"name": name, "results": [result]}]
    return yaml.safe_dump(stated, sort_keys=False, allow_unicode=True)
