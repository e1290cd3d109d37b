"""`showtell caption`: one photo or an archive."""

import json
import logging
import os
from contextlib import ExitStack, suppress
from dataclasses import astuple, dataclass, replace
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from showtell.cache.keys import non_defaults
from showtell.commands.trained import load_captioner, open_folder
from showtell.config.network_file import code_key, split_source
from showtell.datasets.names import is_readable_photo, is_unread, unread_warning, walk
from showtell.decoding.answers import answer
from showtell.decoding.caption_log import CaptionLog
from showtell.decoding.options import Options
from showtell.decoding.sidecars import Sidecars
from showtell.errors import ShowtellError, listing, refuse
from showtell.figures.attention import write_figure
from showtell.io.files import digest, file_digest
from showtell.io.progress import Progress
from showtell.io.streams import paths_as_they_come
from showtell.model_folder.folder import ModelFolder
from showtell.model_folder.neighbours import FILES
from showtell.vision.photos import load_photo

if TYPE_CHECKING:
    from showtell.decoding.generator import Caption
    from showtell.decoding.photos import PhotoCaptioner

STANDARD_INPUT = "-"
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
    sidecar: str | None,
    overwrite: bool,
    device: str,
    precision: str,
) -> None:
    options = Options(beam, bool(attention), top or 1, sample, temperature, top_p, seed)
    if options.top > 1 and out and out.suffix.lower() == ".csv":
        raise ShowtellError("a CSV holds one caption a photo. For --top, give --out a .jsonl file.")
    if figure_format and not attention:
        raise ShowtellError("--figure-format is for the figures of --attention DIR. Add that.")
    if options.top > 1 and sidecar and not (out or as_json):
        raise ShowtellError("a sidecar holds one caption. For --top, add --json.")
    if overwrite and not (out or sidecar):
        raise ShowtellError("--overwrite is for the text of --out FILE or --sidecar. Add one.")
    folder = open_folder(model, network)
    captioner = load_captioner(folder, device, precision)
    captioner.required(must_say, options)  # refused before the output file is touched
    how = _how(folder, options, must_say, precision, network) if out or attention else ""
    run = _Run(captioner, options, must_say, sentence, bool(top or sample), as_json)
    if attention:
        run.figures = _Figures(attention, how, figure_format or "png")
    if sidecar:
        run.sidecars = Sidecars(sidecar, overwrite)
    with ExitStack() as stack:
        if out:
            wording = digest([how, "sentence"]) if sentence else how
            run.written = stack.enter_context(CaptionLog(out, wording, overwrite).open())
        if named := [image for image in images if image != STANDARD_INPUT]:
            run.caption(named)
        if STANDARD_INPUT in images:
            run.is_streaming = True
            for paths in paths_as_they_come():
                run.caption(paths)
    run.finish()


@dataclass
class _Run:
    """Captions lists of photos, and gives each caption to all that were asked for."""

    captioner: "PhotoCaptioner"
    options: Options
    must_say: list[str]
    sentence: bool
    alternatives: bool
    as_json: bool
    figures: "_Figures | None" = None
    sidecars: Sidecars | None = None
    written: CaptionLog | None = None
    is_streaming: bool = False  # more photos may come, and their sender may be waiting

    def __post_init__(self) -> None:
        self._failures: list[str] = []
        self._unmet: list[str] = []
        self._seen: set[str] = set()
        self._count = 0  # of the captions so far
        self._streamed = Progress("captioning", None, "photos")

    def caption(self, arguments: list[str]) -> None:
        photos, failures = _find_photos(arguments)
        for failure in failures:
            self._fail(failure)
        photos = self._due(photos)
        outcomes = self.captioner.each(photos, self.options, self.must_say, first=self._count)
        progress = self._streamed
        if not self.is_streaming:
            progress = Progress("captioning", len(photos), "photos")
        for photo, outcome in zip(progress.over(photos), outcomes, strict=False):
            if isinstance(outcome, ShowtellError):
                self._fail(str(outcome))
            else:
                self._count += 1
                self._give(photo, outcome)

    def finish(self) -> None:
        if self._unmet:
            log.warning(listing("warning", self._unmet))
        refuse("these were not captioned", self._failures)

    def _due(self, photos: list[str]) -> list[str]:
        """Those that some output still lacks."""
        if self.figures:
            self.figures.expect(photos)
        if not (self.written or self.sidecars):
            # The sender of a repeated line is waiting for another answer.
            return photos if self.is_streaming else [*dict.fromkeys(photos)]
        photos = [photo for photo in dict.fromkeys(photos) if photo not in self._seen]
        self._seen.update(photos)
        due: set[str] = set()
        if self.written:
            due.update(filterfalse(self.written.has, photos))
            done = len(photos) - len(due)
            if done or not self.is_streaming:
                log.info("%d of %d photos are in %s already", done, len(photos), self.written.name)
        if self.sidecars:
            photos, lacking = self._lacking_sidecars(self.sidecars, photos)
            due.update(lacking)
        return [p for p in photos if p in due or (self.figures and not self.figures.has(p))]

    def _lacking_sidecars(
        self, sidecars: Sidecars, photos: list[str]
    ) -> tuple[list[str], list[str]]:
        """The photos that can have a sidecar, and those of them that need its text."""
        allowed = []
        lacking = []
        for photo in photos:
            try:
                if not sidecars.has(photo):
                    lacking.append(photo)
                allowed.append(photo)
            except ShowtellError as error:
                self._fail(str(error))
        if kept := len(allowed) - len(lacking):
            told = "%d of %d photos keep the text of their sidecar; --overwrite replaces it"
            log.info(told, kept, len(photos))
        return allowed, lacking

    def _give(self, photo: str, caption: "Caption") -> None:
        if caption.unmet:
            self._unmet.append(f"{photo}: could not say {', '.join(caption.unmet)}")
        if self.figures:
            self.figures.draw(photo, caption, self.captioner)
        line = answer(photo, caption, self.sentence, self.alternatives)
        if self.written:
            self.written.add(line)
        if self.sidecars:
            try:
                self.sidecars.add(photo, line["caption"])
            except ShowtellError as error:
                self._fail(str(error))
        if self.as_json:
            print(json.dumps(line, ensure_ascii=False), flush=True)
        elif not (self.written or self.sidecars):
            texts = line.get("alternatives", [line])
            print("\n".join(f"{photo}\t{text['caption']}" for text in texts), flush=True)

    def _fail(self, failure: str) -> None:
        self._failures.append(failure)
        if self.is_streaming:
            log.warning("warning: %s", failure)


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
    decode.pop("no_repeat", None)
    if limit := folder.card.repeat_limit(settings.no_repeat):
        decode["no_repeat"] = limit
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
    return [*map(os.path.normpath, photos)], failures


def _is_subject(path: str) -> bool:
    return is_readable_photo(path) and not path.endswith(".attention.png")  # not our own figures


class _Figures:
    """A figure says in its comment what it was drawn from."""

    def __init__(self, folder: Path, how: str, format: str) -> None:
        self.folder = folder
        self.how = how
        self.format = format
        self.first: dict[str, str] = {}  # the first photo of each name

    def expect(self, photos: list[str]) -> None:
        for photo in photos:
            self.first.setdefault(Path(photo).stem.casefold(), photo)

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

    def draw(self, photo: str, caption: "Caption", captioner: "PhotoCaptioner") -> None:
        if caption.attention is None or caption.boxes is None:
            raise ShowtellError(
                "this network's `step` explains no attention. Leave out --attention."
            )
        picture = load_photo(photo, captioner.folder.card.window)
        shown = picture, caption.words, caption.attention, caption.boxes
        write_figure(*shown, captioner.generator.style, self._path(photo), self._comment(photo))
