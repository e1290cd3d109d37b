"""All that opens or takes over what earlier releases stored. The stages know only today's forms.

"The first release" is 7f0cd7a. Its files have format 1, like those of the release after it.
"""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from showtell.io.files import atomic, digest, publish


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


def adopt_run(run: Path, inputs: dict[str, Any]) -> None:
    """Bring the model or the state of the first release's run on these inputs into `run`."""
    if (run / "inputs.json").exists() or (run / "model").exists():
        return
    for old_inputs in _as_first_release(inputs):
        old = run.with_name(digest(old_inputs))
        # A later release leaves claims, and a run of its with this name really had other settings.
        if old == run or not (old / "inputs.json").exists() or (old / ".claims").exists():
            continue
        if (old / "model").exists():
            with atomic(run / "model") as draft:
                shutil.copytree(old / "model", draft, copy_function=_link)
        elif (old / "state.pt").exists():
            publish(old / "state.pt", run / "state.pt")
        return


def _as_first_release(inputs: dict[str, Any]) -> list[dict[str, Any]]:
    """It validated without a length penalty, and its small presets with a beam of 3."""
    old = {key: value for key, value in inputs.items() if key != "validation"}
    if "train" not in old:
        return [old]
    train = {key: value for key, value in old["train"].items() if key != "length_penalty"}
    return [old | {"train": train}, old | {"train": {"beam": 3} | train}]


def _link(source: str, target: str) -> None:
    publish(Path(source), Path(target))
