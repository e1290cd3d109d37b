"""Matching any system's predictions to references, by id or by name."""

from pathlib import Path
from typing import NamedTuple

from showtell.datasets.captions import read_captions
from showtell.datasets.names import Finder
from showtell.datasets.records import Records
from showtell.errors import ShowtellError, refuse, some


class References(NamedTuple):
    records: Records
    captions: dict[str, list[str]]  # by name, in the file's order of images

    def id(self, name: str) -> int | str:
        id = self.records.images[name].id
        return name if id is None else id


def _read(path: Path) -> Records:
    records = read_captions([path])
    refuse(f"{path} has problems", records.problems)
    if not records.captions:
        raise ShowtellError(f"{path}: it holds no captions.")
    return records


def read_references(path: Path) -> References:
    records = _read(path)
    captions: dict[str, list[str]] = {name: [] for name in records.images}
    for image, caption, _ in records.captions:
        captions[image] += [caption] if caption else []
    return References(records, {name: texts for name, texts in captions.items() if texts})


def read_predictions(path: Path, references: References) -> dict[str, str]:
    """One caption for each of some of the references' names, in the references' order."""
    records, finder = _read(path), Finder(references.captions)
    by_id = {str(references.id(name)): [name] for name in references.captions}
    found: dict[str, str] = {}
    problems = []
    for image, caption, place in records.captions:
        names = by_id.get(image) or finder.find(image) or by_id.get(str(records.images[image].id))
        if not names:
            problems.append(f"{place}: image {image} has no references")
        elif len(names) > 1:
            problems.append(f"{place}: image {image} could be {some(names, 4)}")
        elif names[0] in found:
            problems.append(f"{place}: image {image} is repeated")
        else:
            found[names[0]] = caption
    refuse(f"{path} does not match the references", problems, "Give one caption for each image.")
    return {name: found[name] for name in references.captions if name in found}
