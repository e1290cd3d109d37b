"""`showtell caption`: one photo or an archive."""

import json
import logging
from contextlib import ExitStack, suppress
from dataclasses import astuple, dataclass, replace
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from showtell.cache.keys import non_defaults
from showtell.commands.subjects import find_items, find_items_by_line, find_photos
from showtell.commands.trained import load_captioner, open_folder
from showtell.config.network_file import code_key, split_source
from showtell.datasets.items import photos_of
from showtell.decoding.answers import answer
from showtell.decoding.caption_log import CaptionLog
from showtell.decoding.options import Options
from showtell.decoding.sidecars import Sidecars
from showtell.errors import ShowtellError, listing, refuse
from showtell.figures.attention import PANEL, write_figure
from showtell.figures.collage import collage
from showtell.io.files import digest, file_digest
from showtell.io.progress import Progress
from showtell.io.streams import paths_as_they_come
from showtell.model_folder.confidence import CONFIDENCE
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
    together: bool,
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
    if together and sidecar:
        raise ShowtellError("a sidecar describes one photo. For --together, use --out FILE.")
    if overwrite and not (out or sidecar):
        raise ShowtellError("--overwrite is for the text of --out FILE or --sidecar. Add one.")
    folder = open_folder(model, network)
    captioner = load_captioner(folder, device, precision)
    captioner.required(must_say, options)  # refused before the output file is touched
    if folder.card.photos > 1 and not together:
        told = "warning: %s was trained on items of several photos; for those, add --together"
        log.warning(told, model)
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
            find = find_items if together else find_photos
            run.caption(*find(named))
        if STANDARD_INPUT in images:
            run.is_streaming = True
            find_by_line = find_items_by_line if together else find_photos
            for lines in paths_as_they_come():
                run.caption(*find_by_line(lines))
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

    def caption(self, photos: list[str], failures: list[str]) -> None:
        """Each of the `photos` is a path, or an item's name. `failures` could not be listed."""
        for failure in failures:
            self._fail(failure)
        photos = self._due(photos)
        items = [tuple(photos_of(name)) for name in photos]
        outcomes = self.captioner.each(items, self.options, self.must_say, first=self._count)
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
    if folder.confidence:
        asked.append(folder.digest_of(CONFIDENCE))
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


class _Figures:
    """A figure says in its comment what it was drawn from."""

    def __init__(self, folder: Path, how: str, format: str) -> None:
        self.folder = folder
        self.how = how
        self.format = format
        self.first: dict[str, str] = {}  # the first photo of each name

    def expect(self, photos: list[str]) -> None:
        for photo in photos:
            self.first.setdefault(_stem(photo).casefold(), photo)

    def _path(self, photo: str) -> Path:
        name = _stem(photo)
        if self.first[name.casefold()] != photo:  # one name in two folders
            name += f"-{digest(photo)[:6]}"
        return self.folder / f"{name}.attention.{self.format}"

    def _comment(self, photo: str) -> str:
        return digest([self.how, *(file_digest(Path(path)) for path in photos_of(photo))])

    def has(self, photo: str) -> bool:
        with suppress(OSError):  # each format keeps it as plain text
            return self._comment(photo).encode() in self._path(photo).read_bytes()
        return False

    def draw(self, photo: str, caption: "Caption", captioner: "PhotoCaptioner") -> None:
        if caption.attention is None or caption.boxes is None:
            raise ShowtellError(
                "this network's `step` explains no attention. Leave out --attention."
            )
        pictures = [load_photo(path, captioner.folder.card.window) for path in photos_of(photo)]
        shown = collage(pictures, PANEL)
        write_figure(
            shown.image,
            caption.words,
            caption.attention,
            shown.placed(caption.boxes, caption.places),
            captioner.generator.style,
            self._path(photo),
            self._comment(photo),
            min(len(pictures), 2),
        )


def _stem(item: str) -> str:
    """Of a figure's name. The photos of every study may well be called 0.png and 1.png."""
    first, *others = map(Path, photos_of(item))
    return f"{first.parent.name}-{first.stem}".lstrip("-") if others else first.stem
