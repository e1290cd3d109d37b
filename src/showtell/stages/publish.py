"""The final model folder. It is only linked together, so a new beam trains nothing."""

from pathlib import Path
from typing import Any

from showtell.config.layers import merge
from showtell.config.model import Decode, Model
from showtell.files import read_json
from showtell.folder import Card, ModelFolder, check_same_words


def run(
    decode: dict[str, Any],
    ensemble: list[str],
    given: str | None,
    sources: list[Path],
    detector: Path | None,
    out: Path,
) -> None:
    """`decode` holds only what the settings state, so `given` weights keep the rest of theirs."""
    folders = [ModelFolder.open(path) for path in ([given] if given else sources)]
    folder, card = folders[0], folders[0].card
    if ensemble:
        check_same_words({name: f.vocabulary for name, f in zip(ensemble, folders, strict=True)})
        longest = max(member.card.max_words for member in folders)
        card = Card(settings=Model(ensemble=ensemble), language=card.language, max_words=longest)
    card = card.with_settings(decode=Decode(**merge(card.settings.decode.model_dump(), decode)))
    if detector:
        card = card.model_copy(update={"detector": read_json(detector)})
    members = [network for member in folders for network in member.networks()] if ensemble else []
    history = [] if ensemble else folder.history
    ModelFolder(folder.path, card, folder.vocabulary, history).save(out, members=members)
