"""The stages that use the network. Each leaves a small receipt as its declared output."""

import logging
import zipfile
from pathlib import Path

from showtell.cache.work import Work
from showtell.config.data import Dataset, Download, Extractor
from showtell.datasets.manifest import build_manifest
from showtell.errors import ShowtellError, refuse
from showtell.io.download import contents, download, is_url, unpack
from showtell.io.files import atomic, digest, file_digest, publish, read_json, write_json
from showtell.io.progress import Progress
from showtell.io.streams import prefetched
from showtell.metrics.java import JavaError
from showtell.metrics.spice import spice_jars
from showtell.pretrained.locate import files_beside, locate, pin
from showtell.vision.coco_trained import is_coco_trained, read_image_ids
from showtell.vision.identity import ExtractorId, identify

log = logging.getLogger(__name__)


def archive(work: Work, source: Download, out: Path) -> None:
    folder = Path(*contents([out]))
    if not folder.exists() or (work.forced and source.url):
        if not source.url:
            raise ShowtellError(source.note or f"put the files in {folder}; they have no `url:`.")
        try:
            file = download(source.url, out.parent / source.file, source.sha256)
        except ShowtellError as error:
            raise ShowtellError(f"{error} {source.note}".rstrip()) from None
        if file.suffix == ".zip" or zipfile.is_zipfile(file):
            unpack(file, folder)
        else:
            with atomic(folder) as draft:
                publish(file, draft / file.name)
    write_json(out, {"url": source.url})


def photos(dataset: str, settings: Dataset, downloads: list[Path], out: Path) -> None:
    """For a set such as nocaps, whose caption file gives each photo an address."""
    manifest = build_manifest(dataset, settings, contents(downloads))
    manifest.check()
    folder = Path(*contents([out]))
    folder.mkdir(exist_ok=True)

    def fetch(name_and_url: tuple[str, str | None]) -> str | None:
        try:
            download(str(name_and_url[1]), folder / Path(name_and_url[0]).name)
        except ShowtellError as error:
            return str(error)
        return None

    progress = Progress("photos", len(manifest.items), "files")
    failures = []
    for failure in prefetched(fetch, ((i.name, i.url) for i in manifest.items), threads=8):
        if failure:
            failures.append(failure)
        progress.advance()
    if not settings.skip_bad_images:
        refuse("photos could not be downloaded", failures, "`skip_bad_images: true` goes on.")
    write_json(out, {"failed": len(failures)})


def weights(extractor: str, settings: Extractor, interpreter: str | None, out: Path) -> None:
    if interpreter and not Path(interpreter).exists():
        raise ShowtellError(
            f"extractors.{extractor}.python: there is no {interpreter}. "
            "`showtell env detectron2` creates detectron2's environment."
        )
    identity = identify(extractor, settings)
    tried = out.exists() and read_json(out) == identity.model_dump()
    if settings.backbone and not (tried or interpreter):
        from showtell.vision.extractors import try_backbone

        try_backbone(identity)
    write_json(out, identity.model_dump(), indent=1)


def unseen(dataset: str, val2017: str, weights: Path, out: Path) -> None:
    """Scoring goes on without the list of images, and its report then says what is missing."""
    if not is_coco_trained(ExtractorId(**read_json(weights)), weights):
        write_json(out, {"coco_trained": False})
        return
    try:
        path = locate(val2017) if is_url(val2017) else Path(val2017).expanduser()
    except ShowtellError as error:
        cause = f"{error} Set datasets.{dataset}.val2017 to a copy of captions_val2017.json."
        log.warning("warning: %s", cause)
        write_json(out, {"coco_trained": True, "ids": None, "cause": cause})
        return
    write_json(out, {"coco_trained": True, "ids": read_image_ids(path)})


def word_vectors(source: str, out: Path) -> None:
    keys = ("vectors_source", "vectors_sha256", "vectors_commit")
    write_json(out, dict(zip(keys, pin(source), strict=True)))


def checkpoint(source: str, judges: bool, out: Path) -> None:
    """Fetch and pin a judge for clipscore, or else a ready-made model."""
    from showtell.decoding.ready_made import open_processor
    from showtell.metrics.clipscore import Judge

    folder = locate(source)
    if judges:  # opening it refuses a model of the wrong kind
        Judge(folder)
    else:
        open_processor(folder)
    pinned = dict(zip(("source", "sha256", "commit"), pin(source), strict=True))
    beside = {file.name: file_digest(file) for file in files_beside(folder)}
    write_json(out, pinned | {"content": digest([pinned["sha256"], beside])})


def jars(out: Path) -> None:
    """Scoring goes on without SPICE's jars, and its report then says what is missing."""
    try:
        found = [str(path) for path in spice_jars()]
    except JavaError as error:
        log.warning("warning: %s", error)
        found = []
    write_json(out, {"jars": found})
