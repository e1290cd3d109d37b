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
        names = references.records.images  # also those whose references are all empty
        self.finder = Finder(names)
        self.by_id = {str(references.id(name)): [name] for name in names}

    def find(self, image: str, id: object) -> list[str]:
        """Every name that could be meant."""
        return self.by_id.get(image) or self.finder.find(image) or self.by_id.get(str(id), [])


def _read(path: Path, request: Request) -> Records:
    records = read_captions([path], request._replace(splits=False, by_line=True))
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
        if caption:
            captions[image].append(caption)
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
    records = _read(path, request)
    _check_lines(path, records, references.records)
    matcher = Matcher(references)
    found: dict[str, str] = {}
    repeated = []
    problems = []
    for image, caption, place in records.captions:
        id = records.images[image].id
        names = matcher.find(image, id)
        if not names:
            if not of_more:
                problems.append(f"{place}: image {image} has no references")
        elif len(names) > 1:
            problems.append(f"{place}: image {image} could be {some(names, 4)}")
        elif is_photo(image) and is_photo(names[0]) and not same_file(image, names[0]):
            problems.append(
                f"{place}: the file names differ: id {id} is {image} here, but {names[0]} in the "
                "references. To match by id all the same, name its column with --image-column"
            )
        elif names[0] not in found:
            found[names[0]] = caption
        elif found[names[0]] == caption:
            repeated.append(image)
        else:
            problems.append(f"{place}: image {image} is repeated, with another caption")
    refuse(f"{path} does not match the references", problems, "Give one caption for each image.")

    scored = {name: found[name] for name in references.captions if name in found}
    blank = [name for name in found if name not in scored]
    if not scored and blank:
        raise ShowtellError(f"{path}: the references of all its images are empty: {some(blank)}.")
    if blank:
        records.warnings.append(
            f"{path}: images whose references are all empty are not scored ({len(blank)}): "
            f"{some(blank)}"
        )
    if repeated:
        records.warnings.append(
            f"{path}: images that are repeated with the same caption count once: {some(repeated)}"
        )
    if all(caption in references.captions[name] for name, caption in scored.items()):
        records.warnings.append(
            f"{path}: every prediction is one of its image's references. If the wrong column was "
            "read, name the right one with --prediction-column or --reference-column"
        )
    return scored, records


def _check_lines(path: Path, predictions: Records, references: Records) -> None:
    """Files are paired line by line only if neither names images, and they are equally long."""
    remedy = "Give each caption its image's name, in a column `image`."
    if predictions.by_line and not references.by_line:
        raise ShowtellError(f"{path}: it names no images, but the references do. {remedy}")
    if references.by_line and not predictions.by_line:
        raise ShowtellError(f"{path}: it names images, but the references do not. {remedy}")
    if predictions.by_line:
        if len(predictions.images) != len(references.images):
            raise ShowtellError(
                f"{path}: it has {len(predictions.images)} captions and the references have "
                f"{len(references.images)}, so they cannot be paired line by line. {remedy}"
            )
        predictions.warnings.append(f"{path}: no images are named, so lines are paired in order")
