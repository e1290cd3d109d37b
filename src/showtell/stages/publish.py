"""The final model folder. It is linked together and calibrated, so a new beam trains nothing."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from showtell.config.layers import merge
from showtell.config.model import Decode, Model
from showtell.config.network_file import load_class
from showtell.errors import ShowtellError
from showtell.hardware.devices import claim_device
from showtell.io.files import read_json
from showtell.model_folder.confidence import Confidence
from showtell.model_folder.folder import Card, ModelFolder, check_same_words
from showtell.model_folder.neighbours import CAPTIONS, FILES
from showtell.model_folder.trained_on import TrainedOn
from showtell.training.calibration import fit_confidence
from showtell.vision.identity import ExtractorId
from showtell.vision.levels import Window
from showtell.vision.store import Store

log = logging.getLogger(__name__)


def run(
    decode: dict[str, Any],
    ensemble: list[str],
    given: str | None,
    parts: list[Path],
    detector: Path | None,
    out: Path,
    neighbours: Path | None = None,
    stand_in: Path | None = None,
    labelled_by: Sequence[str] = (),
    window: Window | None = None,
    captions: Path | None = None,
    stores: Sequence[Path] = (),
    networks: Sequence[str] = (),
    device: str = "cpu",
) -> None:
    """A `given` model keeps its own settings of the search, except those that `decode` states.

    If it was trained on imported features, it takes the extractor `stand_in` for photos.
    Any other model's confidence is fitted on the `captions` and each network's store.
    """
    folders = [ModelFolder.open(path) for path in ([given] if given else parts)]
    folder = folders[0]
    card = folder.card
    if ensemble:
        check_same_words({name: f.vocabulary for name, f in zip(ensemble, folders, strict=True)})
        longest = max(member.card.max_words for member in folders)
        card = Card(
            settings=Model(ensemble=ensemble),
            max_words=longest,
            no_repeat=max(member.card.no_repeat for member in folders),
            photos=min(member.card.photos for member in folders),
            **card.only("language", "wording", "capitals"),
        )
    card = card.with_settings(decode=Decode(**merge(card.settings.decode.model_dump(), decode)))
    if stand_in and not (card.extractor.sha256 or card.settings.ensemble):
        card = card.model_copy(update={"extractor": ExtractorId(**read_json(stand_in))})
    if detector or not card.settings.decode.constraints:
        found = ExtractorId(**read_json(detector) if detector else {})
        card = card.model_copy(update={"detector": found})
    card = card.model_copy(update={"labelled_by": [*labelled_by] or card.labelled_by})
    card = card.model_copy(update={"window": window or folder.card.window})
    members = [network for member in folders for network in member.networks()] if ensemble else []
    history = [] if ensemble else folder.history
    if not card.settings.decode.consensus:
        neighbours = None
    elif given and (folder.path / CAPTIONS).exists():
        neighbours = folder.checked(*FILES)
    elif not (neighbours and read_json(neighbours / CAPTIONS)):
        raise ShowtellError(
            f"{out}: decode.consensus needs training captions, and this data set has none."
        )
    final = ModelFolder(folder.path, card, folder.vocabulary, history)
    final.trained_on = TrainedOn.read(neighbours) if neighbours else TrainedOn()
    for part in folders:
        final.trained_on = final.trained_on.plus(part.trained_on)
    if given:
        final.confidence = folder.confidence
        if final.confidence and card.settings.decode != folder.card.settings.decode:
            log.warning("warning: the confidence of %s was fitted under its own `decode:`", given)
    for member in members:
        member.confidence = None  # it was fitted to the member's own captions
    if captions:
        # Only a whole folder can caption. It is made of links, so it costs nothing.
        out.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(".draft", f".{out.name}.", out.parent) as scratch:
            final.save(trial := Path(scratch, out.name), members=members, neighbours=neighbours)
            whole = ModelFolder.open(trial, [*map(load_class, networks)])
            final.confidence = _fitted(whole, captions, stores, device, out)
    final.save(out, members=members, neighbours=neighbours)


def _fitted(
    folder: ModelFolder, captions: Path, stores: Sequence[Path], device: str, out: Path
) -> Confidence | None:
    with claim_device(device) as claimed:
        try:
            return fit_confidence(folder, captions, [*map(Store, stores)], claimed)
        except ShowtellError as error:
            raise ShowtellError(str(error).replace(str(folder.path), str(out))) from None
