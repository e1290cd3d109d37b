"""Matching any system's predictions to references, by id or by name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from showtell.datasets.captions import read_captions
from showtell.datasets.columns import Request
from showtell.datasets.names import Finder, is_photo, same_file
from showtell.datasets.records import Entry, Records
from showtell.errors import ShowtellError, refuse, some


class References(NamedTuple):
    records: Records
    captions: dict[str, list[str]]  # by name, in the file's order of images

    def id(self, name: str) -> int | str:
        id = self.records.images[name].id
        return name if id is None else id


def of_items(items: Sequence[Mapping[str, Any]]) -> References:
    """A data set's own images, as its manifest lists them."""
    records = Records({item["name"]: Entry(item["id"]) for item in items})
    return References(records, {item["name"]: item["captions"] for item in items})


class Matcher:
    def __init__(self, references: References) -> None:
        self.finder = Finder(references.captions)
        self.by_id = {str(references.id(name)): [name] for name in references.captions}

    def find(self, image: str, id: object) -> list[str]:
        """Every name that could be meant."""
        return self.by_id.get(image) or self.finder.find(image) or self.by_id.get(str(id), [])


def _read(path: Path, request: Request) -> Records:
    records = read_captions([path], request._replace(splits=False))
    refuse(f"{path} has problems", records.problems)
    records.warnings[:0] = records.guesses
    if not records.captions:
        raise ShowtellError(f"{path}: it holds no captions.")
    return records


def read_references(path: Path, request: Request) -> References:
    records = _read(path, request)
    records.warnings += records.dropped
    captions: dict[str, list[str]] = {name: [] for name in records.images}
    for image, caption, _ in records.captions:
        captions[image] += [caption] if caption else []
    return References(records, {name: texts for name, texts in captions.items() if texts})


def without_references(predictions: Path, request: Request) -> References:
    records = _read(predictions, request)
    return References(records, {name: [] for name in records.images})


def read_predictions(
    path: Path, references: References, request: Request, of_more: bool = False
) -> tuple[dict[str, str], Records]:
    """One caption for each of some of the references' names, in the references' order.

    `of_more`: the references are a part of a set, so other images are no mistake.
    """
    records, matcher = _read(path, request), Matcher(references)
    found: dict[str, str] = {}
    problems = []
    for image, caption, place in records.captions:
        id = records.images[image].id
        if not (names := matcher.find(image, id)):
            problems += [] if of_more else [f"{place}: image {image} has no references"]
        elif len(names) > 1:
            problems.append(f"{place}: image {image} could be {some(names, 4)}")
        elif is_photo(image) and is_photo(names[0]) and not same_file(image, names[0]):
            problems.append(
                f"{place}: the file names differ: id {id} is {image} here, but {names[0]} in the "
                "references. To match by id all the same, name its column with --image-column"
            )
        elif names[0] in found:
            problems.append(f"{place}: image {image} is repeated")
        else:
            found[names[0]] = caption
    refuse(f"{path} does not match the references", problems, "Give one caption for each image.")
    if all(caption in references.captions[name] for name, caption in found.items()):
        records.warnings.append(
            f"{path}: every prediction is one of its image's references. If the wrong column was "
            "read, name the right one with --prediction-column or --reference-column"
        )
    return {name: found[name] for name in references.captions if name in found}, records
