"""Models from Hugging Face: from its cache if they are whole there, else within a time limit."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from showtell.errors import ShowtellError
from showtell.io.files import read_json

# Formats that cannot hold code come first. torch reads a .bin with its weights-only unpickler.
WEIGHT_PATTERNS = ("model*.safetensors", "pytorch_model*.bin")
BESIDE = (
    *("*processor_config.json", "*.index.json", "generation_config.json", "chat_template.*"),
    *("tokenizer*.json", "*_tokens*.json", "vocab.*", "merges.txt", "*.model"),
)
VG_DETECTOR = "unc-nlp/frcnn-vg-finetuned"  # is no transformers model, and has a config.yaml

log = logging.getLogger(__name__)


def config_name(name: str) -> str:
    return "config.yaml" if name == VG_DETECTOR else "config.json"


def from_hub(name: str, commit: str | None, offline: bool) -> Path:
    from huggingface_hub import constants

    # Where its client would look, after half a second of imports.
    pinned = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}/snapshots/{commit}")
    if commit and pinned.is_dir() and not _lacking(name, pinned):
        return pinned
    from huggingface_hub import snapshot_download

    with suppress(OSError, ValueError):  # the cache first, so that jobs need no network
        found = snapshot_download(
            name, revision=commit, allow_patterns=config_name(name), local_files_only=True
        )
        if not _lacking(name, Path(found)):  # other programs cache only what they read
            return Path(found)
    cause = "it is not in the cache"
    if not offline:
        log.info("fetching %s from Hugging Face", name)
        try:
            if not (gap := _lacking(name, folder := _fetch(name, commit))):
                return folder
            cause = f"it lacks {gap}"
        except Exception as error:  # the hub's client has many, with no common base
            cause = str(error).strip().partition("\n")[0]
            if "Timeout" in type(error.__cause__ or error).__name__:
                cause = "it did not answer in time. HF_HUB_DOWNLOAD_TIMEOUT sets the seconds."
    raise ShowtellError(
        f"{name} is neither a folder here nor could it be had from Hugging Face: {cause}\n"
        "Check the name, or give a local folder. Or, where there is a network, run "
        "`showtell fetch` on your target or model folder."
    )


def _fetch(name: str, commit: str | None) -> Path:
    """File by file: `snapshot_download` needs a listing that not every mirror serves."""
    from huggingface_hub import hf_hub_download, model_info

    with _time_limit():
        files = [file.rfilename for file in model_info(name, revision=commit).siblings or ()]
        kinds = [kind for kind in WEIGHT_PATTERNS if any(fnmatch(file, kind) for file in files)]
        # Weights come last, so that a model which has them has the rest.
        wanted = [f for kind in (*BESIDE, *kinds[:1]) for f in files if fnmatch(f, kind)]
        for file in dict.fromkeys([config_name(name), *(f for f in wanted if "/" not in f)]):
            folder = Path(hf_hub_download(name, file, revision=commit)).parent
    return folder


def fetch_file(name: str, file: str, commit: str | None) -> Path | None:
    """A file that a model can do without. None if it cannot be had."""
    from huggingface_hub import hf_hub_download

    with suppress(Exception), _time_limit():  # the hub's client has many, with no common base
        return Path(hf_hub_download(name, file, revision=commit))
    return None


@contextmanager
def _time_limit() -> Iterator[None]:
    """The client limits the silence in a file's download, but not in its other requests."""
    from huggingface_hub import constants, get_session

    def limit(request: Any) -> None:
        steps = ("connect", "read", "write", "pool")
        request.extensions["timeout"] = dict.fromkeys(steps, constants.HF_HUB_DOWNLOAD_TIMEOUT)

    hooks = get_session().event_hooks["request"]
    hooks.append(limit)
    try:
        yield
    finally:
        hooks.remove(limit)


def _lacking(name: str, folder: Path) -> str | None:
    """What a model needs, and does not have."""
    files = next(filter(None, ([*folder.glob(pattern)] for pattern in WEIGHT_PATTERNS)), [])
    shards = re.search(r"-of-(\d+)", files[0].name) if files else None
    if len(files) < int(shards[1] if shards else 1):
        return "weights"
    if not (folder / config_name(name)).exists():
        return config_name(name)
    if name == VG_DETECTOR:
        return None
    config = read_json(folder / "config.json")
    if "pretrained_cfg" in config or image_processor(folder) is not None:
        return None  # a timm or transformers image model
    if has_tokenizer(folder) and "vision_config" not in config:
        return None  # a text model
    return "a tokenizer" if "vocab_size" in config else "preprocessor_config.json"


def image_processor(folder: Path) -> dict[str, Any] | None:
    """The image processor's settings. transformers 5 saves them inside the whole processor's."""
    if (separate := folder / "preprocessor_config.json").exists():
        return read_json(separate)
    whole = folder / "processor_config.json"
    return read_json(whole).get("image_processor") if whole.exists() else None


def has_tokenizer(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in ("tokenizer*.json", "vocab.*", "*.model"))
