"""Finding pretrained weights, fetching them once, and telling them apart."""

import re
import urllib.parse
from collections.abc import Callable
from pathlib import Path

from showtell.errors import ShowtellError
from showtell.io.digests import remembered_digests
from showtell.io.download import download, file_name, is_url, unpack
from showtell.io.files import cache_folder, digest, file_digest
from showtell.pretrained.hub import WEIGHT_PATTERNS, from_hub

LARGE = 20e6  # bytes


def is_hub_name(source: str) -> bool:
    looks_like_a_file = Path(source).suffix in (".pth", ".pt", ".pkl", ".txt", ".safetensors")
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)) and not looks_like_a_file


def locate(source: str, commit: str | None = None, offline: bool = False) -> Path:
    """The local file or folder for a path, a URL or a Hugging Face name."""
    if is_url(source):
        return _from_url(source, offline)
    if (path := Path(source).expanduser()).exists():
        return path.absolute()
    if is_hub_name(source):
        return from_hub(source, commit, offline)
    raise ShowtellError(
        f"{source}: no such weights. Give a file, a folder, a URL or a Hugging Face name "
        "such as timm/resnet18.a1_in1k."
    )


def pin(source: str) -> tuple[str, str, str | None]:
    """What finds these very weights again from any folder: their source, SHA-256 and commit."""
    path = locate(source)
    if Path(source).expanduser().exists():
        return str(path), weights_digest(path), None
    return source, weights_digest(path), None if is_url(source) else path.name


def locate_pinned(
    source: str, commit: str | None, model: Path, fits: Callable[[Path], bool]
) -> Path:
    """The weights that `model` was made with. A local path may have moved along with it."""
    places = [source]
    if Path(source).is_absolute():
        # Try ever shorter endings of the old path, below the model's parents and the cwd.
        parts = Path(source).parts
        folders = [*model.absolute().parents, Path.cwd()]
        for start in range(1, len(parts)):
            places += [str(folder.joinpath(*parts[start:])) for folder in folders]
        places = [place for place in places if Path(place).exists()] or [source]
    for place in places:
        if fits(path := locate(place, commit)):
            return path
    raise ShowtellError(
        f"{source}: these are not the weights, config and preprocessing that {model} was made "
        "with. Put the original ones back, or build it again."
    )


def _from_url(source: str, offline: bool) -> Path:
    """`archive.zip#name` means that file in the archive."""
    url, member = urllib.parse.urldefrag(source)
    folder = cache_folder() / "weights" / digest(url)
    path = folder / digest(member) / member if member else folder / file_name(url)
    if offline or (member and path.exists()):
        return path
    named_hash = re.search(r"-([0-9a-f]{8})\.pth$", url)  # torchvision's convention
    file = download(url, folder / file_name(url), named_hash[1] if named_hash else "")
    return unpack(file, folder / digest(member), (member,)) / member if member else file


def weights_files(path: Path) -> list[Path]:
    found = (sorted(path.glob(pattern)) for pattern in WEIGHT_PATTERNS)
    if not (files := [path] if path.is_file() else next(filter(None, found), [])):
        raise ShowtellError(f"{path}: no model.safetensors or pytorch_model.bin in this folder.")
    return files


def files_beside(path: Path) -> list[Path]:
    """The files of a model's folder that say how its weights are used."""
    return [file for kind in ("*.json", "*.txt", "*.jinja") for file in sorted(path.glob(kind))]


def is_large(path: Path) -> bool:
    """Whether keeping something of these weights in the user's cache would save any time."""
    return sum(file.stat().st_size for file in weights_files(path)) > LARGE


def weights_digest(path: Path) -> str:
    files = weights_files(path)
    memo = cache_folder() / "digests" / digest(str(path.absolute()))
    known = remembered_digests(files, memo) if is_large(path) else [None] * len(files)
    each = [found or file_digest(file) for found, file in zip(known, files, strict=True)]
    return each[0] if len(each) == 1 else digest(each)
