"""A folder that captions photos without showtell: graphs, their settings and caption.py."""

import logging
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from showtell.config.data import Crop, Extractor
from showtell.errors import ShowtellError, refuse
from showtell.export.spelling import spelling_rules
from showtell.io.files import PACKAGE, write_bytes, write_json
from showtell.model_folder.folder import ModelFolder

SCRIPT = "caption.py"
CARRIED = ("pictures.py", "deep.py", "levels.py")  # of showtell.vision
CARRIED_AS = "showtell_vision"
REQUIREMENTS = ("numpy>=2.0", "onnxruntime>=1.23", "pillow>=11.3")  # of the script
EXTRA = ("onnx", "onnxruntime", "onnxscript")

log = logging.getLogger(__name__)


def refuse_uncovered(model: ModelFolder) -> None:
    """Refuse a model whose captions the graphs and caption.py would not give."""
    card = model.card
    network = card.settings.network
    decode = card.settings.decode
    looks_at_random = getattr(network, "attention", "") == "hard" and decode.glimpse == "sample"
    reasons = {
        "it is an ensemble, of which members/0 and the others can each be exported": card.members,
        "its network is your own, and only the two papers' are covered": card.settings.source,
        f"'{card.extractor.name}' is no grid extractor, and only those are covered": (
            not card.members and not card.extractor.is_grid
        ),
        "it describes items of several photos": card.photos > 1,
        "`decode.constraints` needs a detector": decode.constraints,
        "`decode.consensus` needs the training captions; `m2-fast` has a plain beam": (
            decode.consensus
        ),
        "`decode.glimpse: sample` draws at random": looks_at_random,
    }
    refuse(
        f"{model.path} cannot be exported to ONNX",
        [reason for reason, holds in reasons.items() if holds],
        "Change its settings, or use --format folder.",
    )
    if not all(map(find_spec, EXTRA)):
        raise ShowtellError("--format onnx needs an extra: pip install 'showtell[export]'")


def in_float32(model: ModelFolder) -> ModelFolder:
    """The model that the graphs stand for. They have no bfloat16."""
    extractor = model.card.extractor
    if extractor.settings["precision"] == "float32":
        return model
    log.warning("warning: the exported backbone runs in float32, so some captions will differ")
    settings = extractor.settings | {"precision": "float32"}
    extractor = extractor.model_copy(update={"settings": settings})
    return replace(model, card=model.card.model_copy(update={"extractor": extractor}))


def write_onnx(model: ModelFolder, out: Path) -> None:
    from showtell.export.graphs import write_graphs
    from showtell.model_folder.weights import load_net
    from showtell.nets.protocol import check_steps

    extractor = model.card.extractor
    settings = script_settings(model)
    net = load_net(model, model.card.settings.decode.glimpse)
    check_steps(net, settings["search"]["steps"], f"decode.steps of {model.path}")
    write_graphs(net, Extractor(**extractor.settings), extractor.locate(model.path), out)
    write_json(out / "captioner.json", settings, indent=1)
    write_bytes(out / "requirements.txt", "".join(f"{line}\n" for line in REQUIREMENTS).encode())
    _carry(PACKAGE / "export" / SCRIPT, out / SCRIPT)
    for name in CARRIED:
        _carry(PACKAGE / "vision" / name, out / CARRIED_AS / name)


def script_settings(model: ModelFolder) -> dict[str, Any]:
    card = model.card
    decode = card.settings.decode
    crop = Crop(**card.extractor.settings["crop"])
    return {
        "photo": {
            "size": crop.size,
            "short_side": crop.short_side if crop.fit == "centre" else None,
            "window": card.window,
        },
        "search": {
            **decode.only("beam", "length_penalty", "allow_unknown"),
            "steps": card.steps(decode.steps),
            "no_repeat": card.repeat_limit(decode.no_repeat),
        },
        "text": spelling_rules(card, model.vocabulary.words),
    }


def _carry(source: Path, copy: Path) -> None:
    code = source.read_bytes().replace(b"from showtell.vision", f"from {CARRIED_AS}".encode())
    write_bytes(copy, code)
