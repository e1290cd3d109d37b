"""Digests of what jobs read and no job makes. Each is None while its files are not there."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from showtell.cache.digests import code_digest, file_digests, output_digest
from showtell.cache.jobs import Source
from showtell.cache.paths import MEMO, labeller
from showtell.config.data import Dataset
from showtell.config.network_file import code_key
from showtell.datasets.manifest import build_manifest, find_sources, locate_photos, photo_folders
from showtell.datasets.names import is_photo, list_photos, walk
from showtell.errors import ShowtellError
from showtell.hardware.machine import collector_paused
from showtell.io.files import digest, read_json, write_json
from showtell.metrics.java import JavaError, java_version
from showtell.pretrained.locate import files_beside, locate, weights_files


def read_source(source: Source) -> str | None:
    return globals()[source[0]](*source[1:])


def files(paths: list[str]) -> str | None:
    """Of the files at or below these paths."""
    tops = [os.path.expanduser(path) for path in paths]
    if not all(map(os.path.exists, tops)):
        return None
    found = [pair for top in tops for pair in (walk(top) if os.path.isdir(top) else [("", top)])]
    return digest([[name for name, _ in found], file_digests((path for _, path in found), paths)])


def texts(paths: list[str]) -> str | None:
    """The same, without photos."""
    tops = [*map(os.path.expanduser, paths)]
    inside = [[p for _, p in walk(top)] if os.path.isdir(top) else [top] for top in tops]
    return files([path for group in inside for path in group if not is_photo(path)])


def present(paths: list[str]) -> str:
    return str(all(map(os.path.exists, paths)))


@collector_paused()
def scan(name: str, settings: dict[str, Any], downloaded: list[str]) -> dict[str, Any] | None:
    """What a data set holds. Its captions are parsed again only when a file has changed."""
    if not all(Path(f"{folder}.json").exists() and Path(folder).exists() for folder in downloaded):
        return None
    dataset = Dataset(**settings)
    if not all(Path(path).expanduser().exists() for path in filter(labeller, dataset.captions)):
        return None
    captions, lists = find_sources(name, dataset, downloaded)
    photos = [*list_photos(photo_folders(dataset, downloaded)).values()]
    # In a folder, captions lie beside the photos, which need not be read for them.
    folders = [path for path in captions if Path(path).expanduser().is_dir()]
    inside = [path for top in folders for _, path in walk(top)]
    texts = [path for path in inside if not is_photo(path)]
    texts += map(os.path.expanduser, [*captions, *lists.values()])
    read = file_digests(texts, ["texts", name])
    key = digest([code_digest(), settings, photos, inside, texts, read])
    memo = MEMO / f"{digest([name, downloaded])}.json"
    if memo.exists() and (found := read_json(memo))["key"] == key:
        return found
    manifest = build_manifest(name, dataset, downloaded)
    locate_photos(manifest, dataset, downloaded)
    manifest.check()
    items = [[i.name, i.id, i.split, i.domain, i.captions] for i in manifest.items]
    found = {
        "key": key,
        "captions": digest([items, manifest.left_out]),
        "names": digest([item[:2] for item in items]),
        "paths": {i.name: manifest.paths.get(i.name, "") for i in manifest.items},
        "whole": manifest.whole,
        "packed": manifest.packed,
        "captioned": any(item.captions for item in manifest.items),
    }
    with suppress(OSError, UnicodeError):  # the photos stage names a path that is not UTF-8
        write_json(memo, found)
    return found


def part(which: str, name: str, settings: dict[str, Any], downloaded: list[str]) -> str | None:
    """Of a data set's captions, image names or photos."""
    found = scan(name, settings, downloaded)
    if found and which == "photos":
        return digest([[*found["paths"]], file_digests(found["paths"].values(), ["photos", name])])
    return found[which] if found else None


def photos(name: str, folders: list[str]) -> str:
    found = list_photos(folders)
    return digest([[*found], file_digests(found.values(), ["photos", name, folders])])


def pretrained(source: str) -> str | None:
    """Of weights and what lies beside them to say how they are used."""
    with suppress(ShowtellError):
        path = locate(source, offline=True)
        return digest(file_digests([*weights_files(path), *files_beside(path)], source))
    return None


def network(file: str) -> str | None:
    return code_key(Path(file)) if Path(file).is_file() else None


def model(folder: str) -> str | None:
    return output_digest(Path(folder).expanduser())


def java(with_spice: bool) -> str | None:
    """Installing Java or SPICE's jars completes a report that was made without them."""
    from showtell.metrics.spice import missing_jars

    with suppress(JavaError):
        return "found" if java_version() and not (with_spice and missing_jars()) else None
    return None
