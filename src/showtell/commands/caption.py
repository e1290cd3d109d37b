"""`showtell caption`: one photo or an archive, in constant memory."""

import json
import logging
import os
from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from showtell.config.catalog import Catalog
from showtell.datasets.names import is_photo, walk
from showtell.decoding.caption_log import CaptionLog
from showtell.errors import ShowtellError, refuse
from showtell.hardware.machine import MOVED, move_to
from showtell.io.files import digest, file_digest
from showtell.io.progress import Progress
from showtell.model_folder.folder import WEIGHTS, ModelFolder

if TYPE_CHECKING:
    from showtell.decoding.generator import Caption
    from showtell.figures.attention import Style

log = logging.getLogger(__name__)


def caption(
    model: Path,
    images: list[str],
    beam: int | None,
    must_say: list[str],
    attention: Path | None,
    as_json: bool,
    out: Path | None,
    device: str,
    precision: str,
) -> None:
    folder = ModelFolder.open(model)
    _move_to_its_environment(folder)
    photos, failures = _find_photos(images)
    from showtell.decoding.photos import PhotoCaptioner
    from showtell.hardware.devices import pick_device

    captioner = PhotoCaptioner(folder, pick_device(device), precision)
    captioner.required(must_say, beam)  # refused before the output file is touched
    draw = _figures(attention, captioner.generator.style, photos) if attention else None
    with ExitStack() as stack:
        if out:
            weights = [file_digest(network.path / WEIGHTS) for network in folder.networks()]
            options = [beam, must_say] + [precision] * (precision != "float32")
            how = digest([weights, folder.card.settings.decode.model_dump(), *options])
            # The letter keeps a spreadsheet from reading the stamp as a number.
            stamps = {p: "s" + digest([how, _stamp(p)]) for p in photos}
            written = stack.enter_context(CaptionLog(out).open(stamps))
            wanted, photos = len(photos), [photo for photo in photos if photo not in written.done]
            log.info("%d of %d photos are in %s already", wanted - len(photos), wanted, out)
        outcomes = captioner.each(photos, beam, bool(draw), must_say)
        progress = Progress("captioning", len(photos), "photos")
        for photo, outcome in zip(progress.over(photos), outcomes, strict=False):
            if isinstance(outcome, ShowtellError):
                failures.append(str(outcome))
                continue
            if outcome.unmet:
                log.warning("warning: %s: could not say %s", photo, ", ".join(outcome.unmet))
            if draw:
                draw(photo, outcome)
            line = {"image": photo, "caption": outcome.text, "log_prob": outcome.log_prob}
            if out:
                written.add(line | {"stamp": stamps[photo]})
            if as_json:
                print(json.dumps(line, ensure_ascii=False), flush=True)
            elif not out:
                print(f"{photo}\t{outcome.text}", flush=True)
    refuse("these were not captioned", failures)


def _stamp(photo: str) -> list[int] | bool:
    return os.path.exists(photo) and [os.stat(photo).st_size, os.stat(photo).st_mtime_ns]


def _find_photos(arguments: list[str]) -> tuple[list[str], list[str]]:
    photos, failures = [], []
    for argument in arguments:
        if not os.path.isdir(argument):
            photos.append(argument)
        elif found := [path for name, path in walk(argument) if _is_subject(name)]:
            photos += found
        else:
            failures.append(f"{argument}: no photos in this folder")
    return list(dict.fromkeys(map(os.path.normpath, photos))), failures


def _is_subject(name: str) -> bool:
    return is_photo(name) and not name.endswith(".attention.png")  # not our own figures


def _move_to_its_environment(folder: ModelFolder) -> None:
    identities = [folder.card.detector, *(network.card.extractor for network in folder.networks())]
    needed = any(one.settings.get("detector") == "detectron2" for one in identities)
    if needed and MOVED not in os.environ and not find_spec("detectron2"):
        python = Catalog.here({}).extractor("detectron2").python
        if python and Path(python).exists():
            move_to(python)


def _figures(out: Path, style: "Style", photos: list[str]) -> Callable[[str, "Caption"], None]:
    from showtell.figures.attention import write_figure
    from showtell.vision.photos import load_photo

    owners = {Path(photo).stem.casefold(): photo for photo in reversed(photos)}  # the first of each

    def draw(photo: str, caption: "Caption") -> None:
        name = Path(photo).stem
        if owners[name.casefold()] != photo:  # one name in two folders
            name += f"-{digest(photo)[:6]}"
        assert caption.attention is not None and caption.boxes is not None
        figure = out / f"{name}.attention.png"
        write_figure(
            load_photo(photo), caption.words, caption.attention, caption.boxes, style, figure
        )

    return draw
