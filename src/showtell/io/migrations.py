"""All that opens or takes over what earlier releases stored. The stages know only today's forms.

"The first release" is 7f0cd7a. Its files have format 1, like those of the release after it.
"""

import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from showtell.io.files import atomic, digest, publish, read_json


def mend_model_card(card: dict[str, Any]) -> None:
    """On a backbone, the first release lifted `rows` but left `unmasked`, which needs them."""
    with suppress(KeyError, TypeError):  # another kind of network, or damage that is told later
        network = card["settings"]["network"]
        if network["unmasked"] and not network["rows"]:
            network["unmasked"] = False


def adopt_rows(folder: Path, extractor: str, weights_key: str) -> None:
    """Give the first release's saved rows today's folder. It named them by the weights alone.

    Training runs are keyed by the rows that they read, so new rows would train them again.
    """
    with suppress(OSError):  # there are none, or today's folder has rows already
        folder.with_name(f"{extractor}.{weights_key}").rename(folder)


def adopt_run(run: Path, inputs: dict[str, Any], unread: Collection[str]) -> None:
    """Bring into `run` the model or the state of the same training, saved under another name.

    `unread` are the dotted keys of `inputs` that have no effect. Earlier releases let them be
    stated, and taking them out must not train anything again.
    """
    if (run / "inputs.json").exists() or (run / "model").exists():
        return
    same = [run.with_name(digest(old)) for old in _as_first_release(inputs)]
    # A later release leaves claims, and a run of its with such a name really had other settings.
    same = [old for old in same if not (old / ".claims").exists()]
    effective = digest(_without(inputs, unread))
    for file in sorted(run.parent.glob("*/inputs.json")):
        if digest(_without(read_json(file), unread)) == effective:
            same.append(file.parent)
    finished = [old for old in same if (old / "model").exists()]
    stopped = [old for old in same if (old / "state.pt").exists()]
    if finished:
        with atomic(run / "model") as draft:
            shutil.copytree(finished[0] / "model", draft, copy_function=_link)
    elif stopped:
        publish(stopped[0] / "state.pt", run / "state.pt")


def _without(inputs: dict[str, Any], keys: Collection[str], above: str = "") -> dict[str, Any]:
    return {
        key: _without(value, keys, f"{above}{key}.") if isinstance(value, dict) else value
        for key, value in inputs.items()
        if f"{above}{key}" not in keys
    }


def _as_first_release(inputs: dict[str, Any]) -> list[dict[str, Any]]:
    """It validated without a length penalty, and its small presets with a beam of 3."""
    old = {key: value for key, value in inputs.items() if key != "validation"}
    if "train" not in old:
        return [old]
    train = {key: value for key, value in old["train"].items() if key != "length_penalty"}
    return [old | {"train": train}, old | {"train": {"beam": 3} | train}]


def _link(source: str, target: str) -> None:
    publish(Path(source), Path(target))
