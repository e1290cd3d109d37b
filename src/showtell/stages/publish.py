"""The final model folder. It is only linked together, so a new beam trains nothing."""

from pathlib import Path
from typing import Any

from showtell.config.layers import merge
from showtell.config.model import Decode, Model
from showtell.io.files import read_json
from showtell.model_folder.folder import Card, ModelFolder, check_same_words
from showtell.vision.identity import ExtractorId


def run(
    decode: dict[str, Any],
    ensemble: list[str],
    given: str | None,
    parts: list[Path],
    detector: Path | None,
    out: Path,
) -> None:
    """`given` weights keep those of their settings that `decode` does not hold."""
    folders = [ModelFolder.open(path) for path in ([given] if given else parts)]
    folder, card = folders[0], folders[0].card
    if ensemble:
        check_same_words({name: f.vocabulary for name, f in zip(ensemble, folders, strict=True)})
        longest = max(member.card.max_words for member in folders)
        card = Card(settings=Model(ensemble=ensemble), language=card.language, max_words=longest)
    card = card.with_settings(decode=Decode(**merge(card.settings.decode.model_dump(), decode)))
    if detector or not card.settings.decode.constraints:
        found = ExtractorId(**read_json(detector) if detector else {})
        card = card.model_copy(update={"detector": found})
    members = [network for member in folders for network in member.networks()] if ensemble else []
    history = [] if ensemble else folder.history
    ModelFolder(folder.path, card, folder.vocabulary, history).save(out, members=members)
