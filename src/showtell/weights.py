"""Finding pretrained weights, fetching them once, and telling them apart."""

import re
import urllib.parse
from pathlib import Path

from showtell.download import download, file_name, is_url, unpack
from showtell.errors import ShowtellError
from showtell.files import cache_folder, digest, file_digest, read_json

# Formats that cannot hold code come first. torch reads a .bin with its weights-only unpickler.
_WEIGHT_PATTERNS = ("model*.safetensors", "pytorch_model*.bin")


def is_hub_name(source: str) -> bool:
    looks_like_a_file = Path(source).suffix in (".pth", ".pt", ".pkl", ".txt", ".safetensors")
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)) and not looks_like_a_file


def locate(source: str) -> Path:
    """The local file or folder for a path, a URL or a Hugging Face name."""
    if is_url(source):
        return _from_url(source)
    if (path := Path(source).expanduser()).exists():
        return path.absolute()
    if is_hub_name(source):
        return _from_hub(source)
    raise ShowtellError(
        f"{source}: no such weights. Give a file, a folder, a URL or a Hugging Face name "
        "such as timm/resnet18.a1_in1k."
    )


def _from_url(source: str) -> Path:
    """`archive.zip#name` means that file in the archive."""
    url, member = urllib.parse.urldefrag(source)
    folder = cache_folder() / "weights" / digest(url)
    if member and (folder / digest(member) / member).exists():
        return folder / digest(member) / member
    named_hash = re.search(r"-([0-9a-f]{8})\.pth$", url)  # torchvision's convention
    file = download(url, folder / file_name(url), named_hash[1] if named_hash else "")
    return unpack(file, folder / digest(member), (member,)) / member if member else file


def _from_hub(name: str) -> Path:
    from huggingface_hub import snapshot_download

    cause = "it holds no weights"
    for offline in (True, False):  # the cache first, so that jobs need no network
        for pattern in _WEIGHT_PATTERNS:
            wanted = ["*.json", "*.txt", "*.model", pattern]
            try:
                found = snapshot_download(name, allow_patterns=wanted, local_files_only=offline)
            except Exception as error:  # the hub's client has many, with no common base
                cause = str(error).strip().splitlines()[0]
                continue
            if any(Path(found).glob(pattern)):
                if not (gap := _lacking(Path(found))):  # other programs cache only what they read
                    return Path(found)
                cause = f"it lacks {gap}"
    raise ShowtellError(
        f"{name} is neither a folder here nor could it be had from Hugging Face: {cause}\n"
        "Check the name, run `showtell fetch` where there is a network, or give a local folder."
    )


def _lacking(folder: Path) -> str | None:
    """What a model needs beside its weights, and does not have."""
    if not (folder / "config.json").exists():
        return "config.json"
    config = read_json(folder / "config.json")
    if "pretrained_cfg" in config or (folder / "preprocessor_config.json").exists():
        return None  # a timm or transformers image model
    if has_tokenizer(folder) and "vision_config" not in config:
        return None  # a text model
    return "a tokenizer" if "vocab_size" in config else "preprocessor_config.json"


def has_tokenizer(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in ("tokenizer*.json", "vocab.*", "*.model"))


def weights_digest(path: Path) -> str:
    if path.is_file():
        return file_digest(path)
    for pattern in _WEIGHT_PATTERNS:
        if files := sorted(path.glob(pattern)):
            return file_digest(files[0]) if len(files) == 1 else digest([*map(file_digest, files)])
    raise ShowtellError(f"{path}: no model.safetensors or pytorch_model.bin in this folder.")
