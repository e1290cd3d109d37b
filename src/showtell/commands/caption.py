"""`showtell caption`: one photo or an archive."""

import json
import logging
import os
from contextlib import ExitStack, suppress
from dataclasses import astuple, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from showtell.cache.keys import non_defaults
from showtell.config.catalog import Catalog
from showtell.config.network_file import code_key, load_class, split_source
from showtell.datasets.names import is_readable_photo, is_unread, unread_warning, walk
from showtell.decoding.answers import answer
from showtell.decoding.caption_log import CaptionLog
from showtell.decoding.options import Options
from showtell.errors import ShowtellError, listing, refuse
from showtell.figures.attention import Style, write_figure
from showtell.hardware.machine import MOVED, collector_paused, move_to
from showtell.io.files import digest, file_digest
from showtell.io.progress import Progress
from showtell.model_folder.folder import ModelFolder
from showtell.model_folder.neighbours import FILES
from showtell.vision.levels import Window
from showtell.vision.photos import load_photo

if TYPE_CHECKING:
    from showtell.decoding.generator import Caption

# The `decode` settings of version 0.2.0. A later one is in a row's stamp only where it is used.
ALWAYS_IN_STAMPS = (
    "beam steps length_penalty collapse_repeats allow_unknown glimpse precision constraints "
    "consensus rerank"
).split()

log = logging.getLogger(__name__)


def caption(
    model: Path,
    images: list[str],
    beam: int | None,
    top: int | None,
    sample: bool,
    temperature: float,
    top_p: float,
    seed: int | None,
    must_say: list[str],
    sentence: bool,
    network: list[str],
    attention: Path | None,
    figure_format: str | None,
    as_json: bool,
    out: Path | None,
    overwrite: bool,
    device: str,
    precision: str,
) -> None:
    options = Options(beam, bool(attention), top or 1, sample, temperature, top_p, seed)
    if options.top > 1 and out and out.suffix.lower() == ".csv":
        raise ShowtellError("a CSV holds one caption a photo. For --top, give --out a .jsonl file.")
    if figure_format and not attention:
        raise ShowtellError("--figure-format is for the figures of --attention DIR. Add that.")
    if overwrite and not out:
        raise ShowtellError("--overwrite is for the rows of --out FILE. Add that.")
    folder = ModelFolder.open(model)
    _move_to_its_environment(folder)
    folder.classes = [*map(load_class, network)]
    photos, failures = _find_photos(images)
    if "OMP_WAIT_POLICY" not in os.environ:  # else torch's threads spin while OpenVINO's work
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    with collector_paused(for_good=True):
        from showtell.decoding.photos import PhotoCaptioner
        from showtell.hardware.devices import pick_device
    captioner = PhotoCaptioner(folder, pick_device(device), precision)
    captioner.required(must_say, options)  # refused before the output file is touched
    how = _how(folder, options, must_say, precision, network) if out or attention else ""
    figures = _Figures(attention, photos, how, figure_format or "png") if attention else None
    unmet = []
    with ExitStack() as stack:
        if out:
            wording = digest([how, "sentence"]) if sentence else how
            written = stack.enter_context(CaptionLog(out, wording, overwrite).open())
            done = set(filter(written.has, photos))
            log.info("%d of %d photos are in %s already", len(done), len(photos), out)
            photos = [p for p in photos if p not in done or (figures and not figures.has(p))]
        outcomes = captioner.each(photos, options, must_say)
        progress = Progress("captioning", len(photos), "photos")
        for photo, outcome in zip(progress.over(photos), outcomes, strict=False):
            if isinstance(outcome, ShowtellError):
                failures.append(str(outcome))
                continue
            if outcome.unmet:
                unmet.append(f"{photo}: could not say {', '.join(outcome.unmet)}")
            if figures:
                figures.draw(photo, outcome, captioner.generator.style, folder.card.window)
            line = answer(photo, outcome, sentence, alternatives=bool(top or sample))
            if out:
                written.add(line)
            if as_json:
                print(json.dumps(line, ensure_ascii=False), flush=True)
            elif not out:
                texts = line.get("alternatives", [line])
                print("\n".join(f"{photo}\t{text['caption']}" for text in texts), flush=True)
    if unmet:
        log.warning(listing("warning", unmet))
    refuse("these were not captioned", failures)


def _how(
    folder: ModelFolder, options: Options, must_say: list[str], precision: str, network: list[str]
) -> str:
    """A digest of all that a caption depends on, but for its photo."""
    weights = [member.weights_digest() for member in folder.networks()]
    # Stored rows carry this digest, so an option that has its default must add nothing to it.
    asked: list[Any] = [options.beam, must_say]
    if precision != "float32":
        asked.append(precision)
    if (others := replace(options, beam=None, attention=False)) != Options():
        asked.append(astuple(others))
    asked += [code_key(split_source(source)[0]) for source in network]
    if folder.card.window:
        asked.append(folder.card.window)
    settings = folder.card.settings.decode
    decode = settings.model_dump(include={*ALWAYS_IN_STAMPS, *non_defaults(settings)})
    if decode["consensus"]:
        asked += map(folder.digest_of, FILES)
    else:
        del decode["consensus"], decode["rerank"]  # which change nothing then
    return digest([weights, decode, *asked])


def _find_photos(arguments: list[str]) -> tuple[list[str], list[str]]:
    photos: list[str] = []
    failures: list[str] = []
    for argument in arguments:
        if not os.path.isdir(argument):
            photos.append(argument)
            continue
        files = [path for _, path in walk(argument, failures.append)]
        if unread := [*filter(is_unread, files)]:
            log.warning("warning: %s", unread_warning(unread))
        if found := [*filter(_is_subject, files)]:
            photos += found
        else:
            failures.append(f"{argument}: no photos in this folder")
    return list(dict.fromkeys(map(os.path.normpath, photos))), failures


def _is_subject(path: str) -> bool:
    return is_readable_photo(path) and not path.endswith(".attention.png")  # not our own figures


def _move_to_its_environment(folder: ModelFolder) -> None:
    identities = [folder.card.detector, *(network.card.extractor for network in folder.networks())]
    needed = any(used.settings.get("detector") == "detectron2" for used in identities)
    if needed and MOVED not in os.environ and not find_spec("detectron2"):
        python = Catalog.here({}).extractor("detectron2").python
        if python and Path(python).exists():
            move_to(python)


class _Figures:
    """A figure says in its comment what it was drawn from."""

    def __init__(self, folder: Path, photos: list[str], how: str, format: str) -> None:
        self.folder = folder
        self.how = how
        self.format = format
        self.first = {Path(photo).stem.casefold(): photo for photo in reversed(photos)}

    def _path(self, photo: str) -> Path:
        name = Path(photo).stem
        if self.first[name.casefold()] != photo:  # one name in two folders
            name += f"-{digest(photo)[:6]}"
        return self.folder / f"{name}.attention.{self.format}"

    def _comment(self, photo: str) -> str:
        return digest([self.how, file_digest(Path(photo))])

    def has(self, photo: str) -> bool:
        with suppress(OSError):  # each format keeps it as plain text
            return self._comment(photo).encode() in self._path(photo).read_bytes()
        return False

    def draw(self, photo: str, caption: "Caption", style: Style, window: Window | None) -> None:
        if caption.attention is None or caption.boxes is None:
            raise ShowtellError(
                "this network's `step` explains no attention. Leave out --attention."
            )
        picture = load_photo(photo, window)
        shown = picture, caption.words, caption.attention, caption.boxes, style
        write_figure(*shown, self._path(photo), self._comment(photo))
