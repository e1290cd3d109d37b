"""Copies of the pretrained weights and the code that a model needs, for its export to carry."""

import re
import shutil
from pathlib import Path
from typing import Any

import safetensors.torch

from showtell.config.network_file import code_files
from showtell.io.files import read_json, write_bytes, write_json
from showtell.model_folder.folder import HERE, ModelFolder
from showtell.pretrained.hub import BESIDE
from showtell.pretrained.licence import CARD, licence_of
from showtell.pretrained.load import read_weights
from showtell.pretrained.locate import is_hub_name, weights_digest, weights_files
from showtell.vision.identity import PUBLISHED, ExtractorId, preprocessing_id

FOLDER = "parts"
PLAIN_METADATA = {"format": "pt"}  # all that transformers writes into a weights file
_PATH = re.compile(r"(/|~/|\.\.?/|[A-Za-z]:\\|\w+://)\S")


def is_published(source: str) -> bool:
    """Whether a pinned source is public, as far as its name tells. A local one is absolute."""
    return is_hub_name(source) or source in PUBLISHED.values()


def public_name(identity: ExtractorId) -> str | None:
    """What a backbone or detector is known as, unless that is a path of the maker's."""
    name = identity.settings.get("backbone") or identity.settings["detector"]
    if not identity.is_grid or name in PUBLISHED:
        return name
    is_relative_path = str(identity.weights).endswith(f"/{name}")
    return name if is_hub_name(name) and not is_relative_path else None


def looks_like_a_path(value: object) -> bool:
    return isinstance(value, str) and bool(_PATH.match(value))


class Bundle:
    """Holds each source once, under a number, since its own name may be private."""

    def __init__(self, export: Path) -> None:
        self.folder = export / FOLDER
        self._copies: dict[Path, Path] = {}

    def extractor(self, identity: ExtractorId, model: Path) -> ExtractorId:
        """The same extractor, with its weights in the bundle. `model` names it."""
        if not identity.sha256:  # imported features have no weights
            return ExtractorId(name=identity.name)
        copy = self._add(identity.locate(model), str(identity.weights), identity.commit)
        changes: dict[str, Any] = {
            "weights": _named(copy),
            "commit": None,
            "sha256": weights_digest(copy),
        }
        if identity.preprocessing:
            changes["preprocessing"] = identity.preprocessing | preprocessing_id(copy)
        if identity.is_grid:
            backbone = public_name(identity) or _named(copy)
            changes["settings"] = identity.settings | {"backbone": backbone}
        if identity.classes:
            names = self._add_text(identity.class_names_file(model))
            changes["classes"] = identity.classes | {"source": _named(names)}
        return identity.model_copy(update=changes)

    def word_vectors(self, model: ModelFolder) -> dict[str, Any]:
        """The fields of a card that name the model's word vectors, in the bundle."""
        card = model.card
        found = model.word_vectors()
        if found.is_file():
            copy = self._add_text(found)
        else:
            copy = self._add(found, str(card.vectors_source), card.vectors_commit)
        return {
            "vectors_source": _named(copy),
            "vectors_sha256": weights_digest(copy),
            "vectors_commit": None,
        }

    def code(self, main: Path) -> str:
        """Copy a user's file, and those beside it that it imports. Returns the copy's name."""
        copy = self._place(main)
        for file in code_files(main):
            write_bytes(copy / file.relative_to(main.parent), file.read_bytes())
        return f"{_named(copy)}/{main.name}"

    def _place(self, found: Path, suffix: str = "") -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self._copies.setdefault(found, self.folder / f"{len(self._copies)}{suffix}")

    def _add_text(self, found: Path) -> Path:
        copy = self._place(found, ".txt")
        shutil.copyfile(found, copy)
        return copy

    def _add(self, found: Path, source: str, commit: str | None) -> Path:
        """Published files are copied as they are. The maker's own lose all but what is read."""
        if found in self._copies:
            return self._copies[found]
        verbatim = is_published(source) or all(map(_holds_only_tensors, weights_files(found)))
        if found.is_file():
            copy = self._place(found, found.suffix if verbatim else ".safetensors")
            if verbatim:
                shutil.copyfile(found, copy)
            else:
                _write_tensors(found, copy)
            return copy

        copy = self._place(found)
        copy.mkdir()
        for pattern in ("config.json", "config.yaml", *BESIDE):
            for file in found.glob(pattern):
                shutil.copyfile(file, copy / file.name)
        if verbatim:
            for file in weights_files(found):
                shutil.copyfile(file, copy / file.name)
        else:
            for index in copy.glob("*.index.json"):  # of shards, which become one file
                index.unlink()
            _write_tensors(found, copy / "model.safetensors")
        if not is_published(source):
            for file in copy.glob("*.json"):
                if "config" in file.name:
                    write_json(file, _without_paths(read_json(file)), indent=1)
        if licence := licence_of(found, source, commit):
            (copy / CARD).write_text(f"---\nlicense: {licence}\n---\n")
        return copy


def _named(copy: Path) -> str:
    return f"{HERE}{FOLDER}/{copy.name}"


def _holds_only_tensors(file: Path) -> bool:
    """A pickle may hold its training's arguments, and a safetensors file any text as metadata."""
    if file.suffix != ".safetensors":
        return False
    with safetensors.safe_open(file, "pt") as opened:
        return opened.metadata() in (None, PLAIN_METADATA)


def _write_tensors(weights: Path, out: Path) -> None:
    tensors = {
        name: tensor.contiguous().clone()  # safetensors refuses tensors that share memory
        for file in weights_files(weights)
        for name, tensor in read_weights(file).items()
    }
    out.write_bytes(safetensors.torch.save(tensors, PLAIN_METADATA))


def _without_paths(config: Any) -> Any:
    """transformers and timm note in a config where its model was loaded from."""
    if not isinstance(config, dict):
        return config
    return {
        key: _without_paths(value)
        for key, value in config.items()
        if not (_names_a_file(key, value) or looks_like_a_path(value))
    }


def _names_a_file(key: str, value: object) -> bool:
    return isinstance(value, str) and key.endswith(("path", "file", "_dir"))
