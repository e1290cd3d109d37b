"""`showtell export`."""

import logging
import os
import tempfile
from pathlib import Path

from showtell.commands.trained import open_folder
from showtell.errors import ShowtellError
from showtell.export.card import write_card
from showtell.export.checks import drawn_photos, refuse_differences, said_by_model, said_by_script
from showtell.export.folder import carried_sources, refuse_private, write_folder
from showtell.export.onnx_folder import in_float32, refuse_uncovered, write_onnx
from showtell.export.scores import scores_of
from showtell.io.files import atomic
from showtell.model_folder.folder import ModelFolder
from showtell.vision.photos import load_photo

log = logging.getLogger(__name__)


def export(
    model: Path,
    out: Path,
    format: str,
    report: Path | None,
    photos: list[Path],
    int8: bool,
    network: list[str],
    allow_private: bool,
) -> None:
    if os.path.lexists(out) and (not out.is_dir() or any(out.iterdir())):
        raise ShowtellError(f"{out} is there already. Choose another --out.")
    if int8 and not (format == "onnx" and photos):
        raise ShowtellError(
            "--int8 needs --format onnx, and some of your own --photos, since how many captions "
            "it changes depends on the kind of photo."
        )
    folder = open_folder(model, network)
    if format == "onnx":
        refuse_uncovered(folder)
        folder = in_float32(folder)
    if not allow_private:
        refuse_private(folder)
    for photo in photos:
        load_photo(photo)
    scores = scores_of(folder, report)

    with atomic(out.resolve()) as draft, tempfile.TemporaryDirectory() as scratch:
        draft.mkdir()
        log.info("exporting %s", model)
        if format == "onnx":
            write_onnx(folder, draft)
        else:
            write_folder(folder, draft, allow_private)
        photos = (photos or drawn_photos(Path(scratch))) if _can_be_checked(folder) else []
        same = _check_and_quantise(folder, draft, format, photos, int8) if photos else 0
        write_card(
            folder,
            scores,
            draft,
            format=format,
            int8=int8,
            private=allow_private and format == "folder",
            sources=carried_sources(draft) if format == "folder" else [],
            checked=len(photos),
            same=same,
        )
    size = sum(file.stat().st_size for file in out.rglob("*") if file.is_file())
    outcome = f"; the model's own caption for {same} of {len(photos)} photos" if photos else ""
    print(f"{out}: {size / 1e6:.0f} MB{outcome}. Read its README.md before you share it.")


def _can_be_checked(model: ModelFolder) -> bool:
    cards = [network.card for network in model.networks()]
    if not model.classes and any(card.settings.source for card in cards):
        cause = "that runs your network's file. Allow it with --network FILE:CLASS"
    elif not all(extractor.sha256 for extractor in model.photo_extractors()):
        cause = "the model reads imported features"
    else:
        return True
    log.warning("warning: the export is not checked on photos, since %s.", cause)
    return False


def _check_and_quantise(
    model: ModelFolder, export: Path, format: str, photos: list[Path], int8: bool
) -> int:
    """How many captions the finished export keeps. Only in float32 must it keep nearly all."""
    log.info("checking the export on %d photos", len(photos))
    real = said_by_model(model, photos)
    if format == "onnx":
        exported = said_by_script(export, photos)
    else:
        exported = said_by_model(ModelFolder.open(export, model.classes), photos)
    refuse_differences(photos, real, exported)
    if int8:
        from showtell.export.int8 import quantise_backbone

        log.info("turning its backbone into int8")
        quantise_backbone(export)
        exported = said_by_script(export, photos)
    return sum(a.caption == b.caption for a, b in zip(real, exported, strict=True))
