"""The object classes in each image: COCO's instances file, or a mapping from image to classes."""

import json
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from showtell.datasets.items import photos_of
from showtell.datasets.names import Finder, clean_name, is_photo, same_file
from showtell.errors import ShowtellError, refuse, some
from showtell.io.text import read_text

FORMS = 'Give COCO\'s instances file, or a mapping such as {"139.jpg": ["chair", "tv"]}.'


class Objects(NamedTuple):
    shown: dict[str, list[str]]  # by the caller's names
    classes: list[str]  # all that the files name, also for other images


def read_objects(paths: Sequence[str | Path], ids: Mapping[str, Any]) -> Objects:
    """The classes in some images. `ids` gives each one's id by its name."""
    files = [_read(Path(path).expanduser()) for path in paths]
    listed = {image: names for images, _ in files for image, names in images.items()}
    finder = Finder(listed)
    shown = {}
    problems = []
    for name, id in ids.items():
        # Two file names that differ are two photos, whatever their ids.
        by_id = [
            other
            for other in finder.find(str(id))
            if not is_photo(other) or not is_photo(name) or same_file(other, name)
        ]
        classes: set[str] = set()
        for photo in photos_of(name):
            found = finder.find(photo) or by_id
            if len(found) == 1:
                classes |= listed[found[0]]
            elif found:
                problems.append(f"image {photo} could be {some(found, 4)}")
            else:
                problems.append(f"image {photo} is not in it")
        shown[name] = sorted(classes)
    heading = f"{some(paths)} does not give the objects of these images"
    refuse(heading, problems, "Name the file of this very split. An image with none needs [].")
    return Objects(shown, sorted({name for _, classes in files for name in classes}))


def _read(path: Path) -> tuple[dict[str, set[str]], set[str]]:
    try:
        data = json.loads(read_text(path))
        if "categories" in data and "annotations" in data:
            classes = {kind["id"]: _class(kind["name"]) for kind in data["categories"]}
            names = {i["id"]: str(i.get("file_name", i["id"])) for i in data["images"]}
            images: dict[str, set[str]] = {clean_name(name): set() for name in names.values()}
            for note in data["annotations"]:
                images[clean_name(names[note["image_id"]])].add(classes[note["category_id"]])
            return images, {*classes.values()}
        if not all(isinstance(names, list) for names in data.values()):
            raise TypeError
        images = {clean_name(image): {*map(_class, names)} for image, names in data.items()}
    except json.JSONDecodeError as error:
        raise ShowtellError(
            f"{path}, line {error.lineno}: not JSON ({error.msg}). {FORMS}"
        ) from None
    except (TypeError, LookupError, AttributeError, RecursionError):
        raise ShowtellError(f"{path}: it lists no objects by image. {FORMS}") from None
    return images, {name for names in images.values() for name in names}


def _class(name: str) -> str:
    plain = unicodedata.normalize("NFKC", name).lower().replace("_", " ")
    return " ".join(plain.strip(" .,;").split())
