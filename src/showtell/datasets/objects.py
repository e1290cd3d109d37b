"""Captions from JSON: COCO, nocaps, Karpathy, lists of objects, JSON Lines, or a mapping."""

import json
from collections import Counter
from functools import lru_cache
from typing import Any

from showtell.datasets.columns import Columns, by_heading
from showtell.datasets.records import Records, cell_text
from showtell.errors import ShowtellError


def read_json_text(text: str, source: str, into: Records) -> None:
    values = _parse(text, source)
    top = values[0][1]
    if len(values) > 1:
        for line, value in values:
            _read_object(value, f"{source}, line {line}", into)
    elif isinstance(top, list):
        _read_list(top, source, into)
    elif not isinstance(top, dict):
        raise ShowtellError(f"{source}: expected a JSON object or list of captions.")
    elif _objects(top.get("images")):
        _read_images(top, source, into)
    elif _columns(tuple(top)):
        _read_object(top, source, into)
    elif len(lists := [v for v in top.values() if _objects(v) and _columns(tuple(v[0]))]) == 1:
        _read_list(top.get("annotations", lists[0]), source, into)
    else:
        # As pairs, since a dict would keep only the last caption of a repeated name.
        pairs = json.loads(text, object_pairs_hook=tuple)
        repeated = {name for name, count in Counter(name for name, _ in pairs).items() if count > 1}
        for name in sorted(repeated):
            into.problems.append(f"{source}: '{name}' appears twice; put its captions in one list")
        for name, captions in top.items():
            place = f"{source}, key '{name}'"
            _add_captions(into.image(name, place), captions, place, into)


def _parse(text: str, source: str) -> list[tuple[int, Any]]:
    """Each top-level value, with the line that it starts on."""
    decoder = json.JSONDecoder(strict=False)
    values: list[tuple[int, Any]] = []
    at, line, counted = 0, 1, 0
    try:
        while (at := json.decoder.WHITESPACE.match(text, at).end()) < len(text) or not values:  # type: ignore[attr-defined]
            line, counted = line + text.count("\n", counted, at), at
            value, at = decoder.raw_decode(text, at)
            values.append((line, value))
    except json.JSONDecodeError as error:
        raise ShowtellError(
            f"{source}, line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}. "
            "Mend it there, or export it again."
        ) from None
    except RecursionError:
        raise ShowtellError(f"{source}: nested past the limit of about 1,000 levels.") from None
    except ValueError as error:  # a number of thousands of digits
        raise ShowtellError(f"{source}: not usable JSON: {error}") from None
    return values


def _objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


@lru_cache(maxsize=64)
def _columns(keys: tuple[str, ...]) -> Columns | None:
    return by_heading(keys)


def _read_list(items: list[Any], source: str, into: Records) -> None:
    for number, item in enumerate(items, 1):
        _read_object(item, f"{source}, item {number}", into)


def _read_object(item: Any, place: str, into: Records) -> None:
    columns = _columns(tuple(item)) if isinstance(item, dict) else None
    if not columns:
        found = f"only the keys {list(item)}" if isinstance(item, dict) else "no object"
        into.problems.append(f"{place}: expected keys such as `image` and `caption`; found {found}")
        return
    values = list(item.values())
    name = values[columns.image]
    id, split = (None if i is None else values[i] for i in (columns.id, columns.split))
    if isinstance(name, dict | list):
        into.problems.append(f"{place}: the image is not a name or an id")
        return
    image = into.image(name, place, name if isinstance(name, int) else id, split)
    for i in columns.captions:
        _add_captions(image, values[i], place, into)


def _add_captions(image: str, value: Any, place: str, into: Records) -> None:
    for caption in (value or [""]) if isinstance(value, list) else [value]:
        if isinstance(caption, dict):
            if "raw" not in caption and isinstance(caption.get("tokens"), list):
                caption = " ".join(map(str, caption["tokens"]))
            else:
                caption = caption.get("raw", caption.get("caption", caption))
        into.caption(image, caption, place)


def _read_images(top: dict[str, Any], source: str, into: Records) -> None:
    """COCO and Karpathy both list their images; the captions are beside or inside them."""
    names: dict[str, str] = {}
    for number, item in enumerate(top["images"], 1):
        place = f"{source}, image {number}"
        if not isinstance(item, dict):
            into.problems.append(f"{place}: expected an object")
            continue
        if "sentences" not in item and _columns(tuple(item)):
            _read_object(item, place, into)
            continue
        id = item.get("cocoid", item.get("id"))
        name = item.get("file_name") or item.get("filename") or id
        if item.get("filepath"):
            name = f"{item['filepath']}/{name}"
        image = into.image(name, place, id, item.get("split"))
        entry = into.images[image]
        entry.domain, entry.url = item.get("domain"), item.get("coco_url")
        if id is not None and names.setdefault(cell_text(id), image) != image:
            into.problems.append(f"{place}: id {id} also belongs to {names[cell_text(id)]}")
        if "sentences" in item:
            _add_captions(image, item["sentences"], place, into)
    annotations = top.get("annotations") or []
    if not isinstance(annotations, list) or (_objects(annotations) and "bbox" in annotations[0]):
        raise ShowtellError(f"{source}: its annotations are not captions. Use captions_*.json.")
    for number, item in enumerate(annotations, 1):
        place = f"{source}, annotation {number}"
        if not (isinstance(item, dict) and "caption" in item and "image_id" in item):
            into.problems.append(f"{place}: expected the keys `image_id` and `caption`")
        elif (id := cell_text(item["image_id"])) not in names:
            into.problems.append(f"{place}: image_id {id} is not among the file's images")
        else:
            _add_captions(names[id], item["caption"], place, into)
