"""Digests of what jobs read and no job makes. Each is None while its files are not there."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from showtell.cache.digests import code_digest, file_digests, output_digest, photo_digests
from showtell.cache.jobs import Source
from showtell.cache.paths import MEMO, labeller
from showtell.config.data import Dataset
from showtell.config.network_file import code_key
from showtell.datasets.items import BETWEEN
from showtell.datasets.languages import WORDS_REVISION, in_another_script, language_of
from showtell.datasets.manifest import build_manifest, find_sources, locate_photos, photo_folders
from showtell.datasets.marks import has_several_sentences
from showtell.datasets.names import is_photo, list_photos, walk
from showtell.datasets.separation import copies
from showtell.errors import ShowtellError
from showtell.hardware.machine import collector_paused
from showtell.io.files import digest, read_json, write_json
from showtell.metrics.java import JavaError, java_version
from showtell.planning.photo_reading import ways_of_reading
from showtell.pretrained.locate import files_beside, locate, weights_files
from showtell.vision.near_copies import joined_digests

Digests = dict[str, str | None]  # of photos, by their images' names


def _files_below(paths: list[str]) -> list[tuple[str, str]]:
    """The name and path of each file in these folders. A path to a file stands for itself."""
    found: list[tuple[str, str]] = []
    for top in map(os.path.expanduser, paths):
        found += walk(top) if os.path.isdir(top) else [("", top)]
    return found


def files(paths: list[str]) -> str | None:
    """Of the files at or below these paths."""
    if not all(os.path.exists(os.path.expanduser(path)) for path in paths):
        return None
    found = _files_below(paths)
    names = [name for name, _ in found]
    return digest([names, file_digests([path for _, path in found], paths)])


def texts(paths: list[str]) -> str | None:
    """The same, without photos."""
    return files([path for _, path in _files_below(paths) if not is_photo(path)])


def present(paths: list[str]) -> str:
    return str(all(map(os.path.exists, paths)))


def scan(name: str, settings: dict[str, Any], downloaded: list[str]) -> dict[str, Any] | None:
    """What a data set holds; None until its captions have been downloaded or written."""
    return _scan(name, json.dumps(settings), tuple(downloaded))


def forget_scans() -> None:
    """Look at the data sets again, since files may have changed."""
    _scan.cache_clear()


@cache
@collector_paused()
def _scan(name: str, settings: str, downloaded: tuple[str, ...]) -> dict[str, Any] | None:
    dataset = Dataset(**json.loads(settings))
    awaited = [*downloaded, *(f"{folder}.json" for folder in downloaded)]
    awaited += [path for path in dataset.captions if labeller(path)]
    if not all(Path(path).expanduser().exists() for path in awaited):
        return None
    # Parsing the captions is slow, so the result is kept until a file changes.
    key = digest([code_digest(), settings, _state_of_files(name, dataset, downloaded)])
    memo = MEMO / f"{digest([name, downloaded])}.json"
    found = read_json(memo) if memo.exists() else {}
    # Of the photos' content, the splits depend only on which are copies.
    if found.get("key") == key:
        digests = _own_photos(name, dataset, found["paths"])
        if found["copies"] == copies(_joined(name, dataset, found["paths"], digests)):
            return found | {"digests": digests}
    found, digests = _parse(name, dataset, downloaded)
    found["key"] = key
    with suppress(OSError, UnicodeError):  # the photos stage names a path that is not UTF-8
        write_json(memo, found)
    return found | {"digests": digests}


def _own_photos(name: str, dataset: Dataset, paths: dict[str, str]) -> Digests:
    """Only those under `images:` are sure to be there whenever the splits are dealt."""
    return photo_digests(name, paths) if dataset.images else {}


def _joined(name: str, dataset: Dataset, paths: dict[str, str], digests: Digests) -> Digests:
    return joined_digests(paths, digests, name) if dataset.near_copies else digests


def _state_of_files(name: str, dataset: Dataset, downloaded: tuple[str, ...]) -> list[Any]:
    """The names of a data set's files, and the content of those that are no photos."""
    captions, lists = find_sources(name, dataset, downloaded)
    photos = list(list_photos(photo_folders(dataset, downloaded)).values())
    paths = [path for _, path in _files_below([*captions, *lists.values()])]
    text_files = [path for path in paths if not is_photo(path)]
    return [photos, paths, file_digests(text_files, ["texts", name])]


def _parse(
    name: str, dataset: Dataset, downloaded: tuple[str, ...]
) -> tuple[dict[str, Any], Digests]:
    manifest = build_manifest(name, dataset, downloaded)
    locate_photos(manifest, dataset, downloaded)
    manifest.check()
    paths = {photo: manifest.paths.get(photo, "") for photo in manifest.photos}
    captions = [caption for item in manifest.items for caption in item.captions]
    language = language_of(captions)
    digests = _own_photos(name, dataset, paths)
    joined = _joined(name, dataset, paths, digests)
    found = {
        "language": language,
        "names": digest([[item.name, item.id] for item in manifest.items]),
        "places": digest(paths),
        "paths": paths,
        "copies": copies(joined),
        "items": len(manifest.items),
        "of_several": [item.name for item in manifest.items if BETWEEN in item.name][:1],
        "whole": manifest.whole,
        "packed": manifest.packed,
        "trainable": all(manifest.sizes().values()),
        "captioned": any(item.captions for item in manifest.items),
    }
    manifest.separate(dataset, joined)
    written = manifest.as_json()
    written.pop("limited_from", None)  # a new image that is not chosen changes no result
    images = [list(image.values()) for image in written.pop("images")]
    content = [images, *written.values()]
    if language != "en" or any(map(in_another_script, captions)):
        content.append(WORDS_REVISION)
    training = [c for item in manifest.usable() if item.split == "train" for c in item.captions]
    if has_several_sentences(training):  # outdates what was trained on them without their marks
        content.append("sentences")
    found["captions"] = digest(content)
    return found, digests


def part(which: str, name: str, settings: dict[str, Any], downloaded: list[str]) -> str | None:
    """Of a data set's "captions", image "names", "photos", or the photos' "places"."""
    found = scan(name, settings, downloaded)
    if not found:
        return None
    if which == "photos":
        digests = found["digests"] or photo_digests(name, found["paths"])
        ways = ways_of_reading(name, found["paths"], digests)
        return digest([list(digests), list(digests.values()), *ways])
    return found[which]


def photos(name: str, folders: list[str]) -> str:
    """Of all the photos in these folders."""
    paths = list_photos(folders)
    return digest([list(paths), file_digests(paths.values(), ["photos", name, folders])])


def pretrained(source: str) -> str | None:
    """Of weights, and of what lies beside them to say how they are used."""
    with suppress(ShowtellError):
        path = locate(source, offline=True)
        return digest(file_digests([*weights_files(path), *files_beside(path)], source))
    return None


def pretrained_place(source: str, interpreter: str | None = None) -> str | None:
    """Of where those weights are, and the interpreter that runs them."""
    with suppress(ShowtellError):
        path = locate(source, offline=True)
        if path.exists() and (not interpreter or Path(interpreter).exists()):
            return digest([str(path), interpreter])
    return None


def network(file: str) -> str | None:
    return code_key(Path(file)) if Path(file).is_file() else None


def model(folder: str) -> str | None:
    return output_digest(Path(folder).expanduser())


def java(with_spice: bool) -> str | None:
    """Installing Java or SPICE's jars completes a report that was made without them."""
    from showtell.metrics.spice import missing_jars

    with suppress(JavaError):
        if java_version() and not (with_spice and missing_jars()):
            return "found"
    return None


READERS: dict[str, Callable[..., str | None]] = {
    "files": files,
    "texts": texts,
    "present": present,
    "part": part,
    "photos": photos,
    "pretrained": pretrained,
    "pretrained_place": pretrained_place,
    "network": network,
    "model": model,
    "java": java,
}


def read_source(source: Source) -> str | None:
    return READERS[source.reader](*source.arguments)
