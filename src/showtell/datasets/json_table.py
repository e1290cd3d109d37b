"""JSON as a table: COCO, Karpathy, lists of objects, JSON Lines, columns, or a mapping."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from showtell.datasets.columns import MAX_COLUMNS, Request
from showtell.datasets.contents import BARE_ID, FILE
from showtell.datasets.headings import SPLIT_NAMES, heads_captions, heads_images, is_header
from showtell.datasets.names import is_photo
from showtell.datasets.table import Row, Table, cell_text, values_in
from showtell.errors import ShowtellError, some

MAX_DEPTH = 20  # of the keys that become columns
_FILE_KEYS = ("file_name", "filename")
_NESTING = {dict, list}


def read_json_table(text: str, source: str, request: Request) -> Table:
    values = parse(text, source)
    table = Table(source, "JSON")
    if len(values) > 1:
        table.format = "JSON Lines"
        table.rows = [*_items([(f"{source}, line {line}", v) for line, v in values], table)]
    else:
        table.rows = [*_rows(values[0][1], source, table, request)]
    if table.format == "a JSON mapping":
        # As pairs, since a dict keeps only the last caption of a repeated name.
        names = Counter(name for name, _ in json.loads(text, strict=False, object_pairs_hook=tuple))
        for name in (name for name, count in names.items() if count > 1):
            table.problems.append(f"{source}: '{name}' appears twice; put its captions in one list")
    return table


def parse(text: str, source: str) -> list[tuple[int, Any]]:
    """Each top-level value, with the line that it starts on."""
    decoder = json.JSONDecoder(strict=False)
    values: list[tuple[int, Any]] = []
    at = 0
    line = 1
    counted = 0  # the line breaks before this position are in `line`
    try:
        while (at := json.decoder.WHITESPACE.match(text, at).end()) < len(text) or not values:  # type: ignore[attr-defined]
            line += text.count("\n", counted, at)
            counted = at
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


def flatten(item: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """Nested keys are joined by dots. A list of objects gives a list under each of their keys."""
    if _NESTING.isdisjoint(map(type, item.values())):
        return item
    cells: dict[str, Any] = {}
    for key, value in item.items():
        if not (isinstance(value, dict) or _objects(value)):
            cells[key] = value
        elif depth < MAX_DEPTH:
            for inner in _first_turns(value) if isinstance(value, list) else [value]:
                for name, cell in flatten(_with_text(inner), depth + 1).items():
                    if isinstance(value, dict):
                        cells[f"{key}.{name}"] = cell
                    else:
                        many = cells.setdefault(f"{key}.{name}", [])
                        many += cell if isinstance(cell, list) else [cell]
    return cells


def _with_text(item: Any) -> dict[str, Any]:
    if not isinstance(item, dict):
        return {"text": item}
    if isinstance(item.get("tokens"), list):  # one of Karpathy's sentences
        written = item.get("raw", item.get("caption"))
        return {"raw": " ".join(map(str, item["tokens"])) if written is None else written}
    if speaker := _speaker(item):
        content = item.get("value", item.get("content"))
        if not _objects(content):
            return {speaker: content}
        # The turn comes in parts, such as a photo and a text.
        parts = flatten({"part": content})
        said = " ".join(map(cell_text, parts.pop("part.text", [])))
        return {key.removeprefix("part."): cell for key, cell in parts.items()} | {speaker: said}
    return item


def _speaker(item: Any) -> str | None:
    """Who speaks, if this is a turn of a conversation."""
    speaker = item.get("from", item.get("role")) if isinstance(item, dict) else None
    return speaker if isinstance(speaker, str) else None


def _first_turns(items: list[Any]) -> list[Any]:
    """A conversation ends with the model's first answer: the later ones answer other questions."""
    if _speaker(items[0]):
        for count, item in enumerate(items, 1):
            if heads_captions([_speaker(item) or ""]):
                return items[:count]
    return items


def _objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _items(items: list[tuple[str, Any]], table: Table) -> Iterator[Row]:
    only_texts = all(isinstance(item, str) for _, item in items)
    for place, item in items:
        if isinstance(item, str) and only_texts:
            item = {"caption": item}
        if isinstance(item, list):
            item = {str(number): cell for number, cell in enumerate(item, 1)}
        if isinstance(item, dict):
            yield Row(place, flatten(item))
        else:
            table.problems.append(f"{place}: expected an object with an `image` and a `caption`")


def _rows(top: Any, source: str, table: Table, request: Request) -> Iterator[Row]:
    if isinstance(top, list):
        yield from _items([(f"{source}, item {n}", v) for n, v in enumerate(top, 1)], table)
    elif not isinstance(top, dict):
        raise ShowtellError(f"{source}: expected a JSON object or list of captions.")
    elif _objects(top.get("images")):
        yield from _listed_images(top, source, table)
    elif columns := _columns(top, request):
        keys = dict.fromkeys(key for column in columns.values() for key in column)
        for key in keys:
            cells = {heading: column.get(key) for heading, column in columns.items()}
            yield Row(f"{source}, row {key}", flatten(cells))
    elif is_header([*top]):
        yield Row(source, flatten(top))
    elif splits := [k for k, v in top.items() if k.lower() in SPLIT_NAMES and _is_nested(v)]:
        for key in [*splits, *(k for k in _record_lists(top) if k not in splits)]:
            for row in _rows(top[key], f"{source}, {key}", table, request):
                yield row._replace(cells={"split": key} | row.cells)
    elif lists := _record_lists(top):
        lists = [key for key in lists if heads_captions(top[key][0])] or lists
        if len(lists) == 1 or "annotations" in lists:
            key = lists[0] if len(lists) == 1 else "annotations"
            yield from _rows(top[key], source, table, request)
        elif _hold_different_images([top[key] for key in lists]):
            for key in lists:
                yield from _rows(top[key], f"{source}, {key}", table, request)
        else:
            raise ShowtellError(
                f"{source}: the lists {some(lists)} fit equally, and may describe the same "
                "images. Keep only one, or join them."
            )
    elif _keys_are_headings(top, request):
        yield Row(source, flatten(top))
    else:
        table.format = "a JSON mapping"
        for name, value in top.items():
            cells = _with_text(value) if isinstance(value, dict) else {"caption": value}
            yield Row(f"{source}, key '{name}'", {"image_key": name} | flatten(cells))


def _keys_are_headings(top: dict[str, Any], request: Request) -> bool:
    """Whether the keys are headings, and not the names of images.

    They are if one of them heads images, or has nothing but file names under it.
    """
    words = [key for key in top if not BARE_ID.fullmatch(key)]  # unlike img_001
    if heads_images(words) or request.names_one_of(top):
        return True
    return not any(FILE.fullmatch(key) or BARE_ID.fullmatch(key) for key in top) and any(
        value and all(FILE.fullmatch(str(cell)) for cell in values_in(value))
        for value in ([*v.values()] if isinstance(v, dict) else v for v in top.values())
    )


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict) or _objects(value) or value == []


def _record_lists(top: dict[str, Any]) -> list[str]:
    """The keys of lists whose objects name their own images, and not the key itself."""
    if len(top) > 1 and all(_objects(v) and v[0].keys() == {"id", "caption"} for v in top.values()):
        return []  # such ids number the captions
    return [
        key
        for key, value in top.items()
        if _objects(value)
        and not (FILE.fullmatch(key) or (BARE_ID.fullmatch(key) and len(top) > 1))
        and (heads_images(value[0]) or any(FILE.fullmatch(str(v)) for v in value[0].values()))
        and not heads_images(k for k, v in value[0].items() if v == key)
    ]


def _hold_different_images(lists: list[list[Any]]) -> bool:
    """As a list for each class does, unlike one of references beside one of predictions."""
    photos = []
    for items in lists:
        values = (value for item in items if isinstance(item, dict) for value in item.values())
        photos.append({value for value in values if isinstance(value, str) and is_photo(value)})
    return all(photos) and len(set().union(*photos)) == sum(map(len, photos))


def _columns(top: dict[str, Any], request: Request) -> dict[str, dict[Any, Any]]:
    """Each column's cells by row, if the JSON is stored by column, as pandas stores it."""
    if not 1 < len(top) <= MAX_COLUMNS:
        return {}
    if not (_keys_are_headings(top, request) or heads_captions(top)):
        return {}
    if all(isinstance(column, dict) for column in top.values()):
        return top if len({frozenset(column) for column in top.values()}) == 1 else {}
    lengths = {len(column) if isinstance(column, list) else 0 for column in top.values()}
    same = len(lengths) == 1 and 0 not in lengths
    return {heading: dict(enumerate(column, 1)) for heading, column in top.items()} if same else {}


def _listed_images(top: dict[str, Any], source: str, table: Table) -> Iterator[Row]:
    """COCO and Karpathy both list their images; the captions are beside or inside them."""
    annotations = top.get("annotations") or []
    if not isinstance(annotations, list) or (_objects(annotations) and "bbox" in annotations[0]):
        raise ShowtellError(f"{source}: its annotations are not captions. Use captions_*.json.")
    images: dict[str, Row] = {}
    listed = [(f"{source}, image {n}", item) for n, item in enumerate(top["images"], 1)]
    karpathy = "sentences" in top["images"][0]
    if not (karpathy or annotations) and heads_captions(top["images"][0]):
        yield from _items(listed, table)
        return
    table.format = "Karpathy's JSON" if karpathy else "COCO's JSON"
    for place, cells, *_ in _items(listed, table):
        row = Row(place, cells, listed=True)
        if (id := cells.pop("cocoid", cells.pop("id", cells.get("image_id")))) is not None:
            cells["image_id"] = id
            if images.setdefault(cell_text(id), row).cells != cells:
                table.problems.append(f"{place}: id {id} also belongs to another image")
        if cells.get("filepath") and (key := next((k for k in _FILE_KEYS if k in cells), None)):
            cells[key] = f"{cells.pop('filepath')}/{cells[key]}"
        yield row
    for number, item in enumerate(annotations, 1):
        place = f"{source}, annotation {number}"
        if not (isinstance(item, dict) and "image_id" in item):
            table.problems.append(f"{place}: expected the keys `image_id` and `caption`")
        elif image := images.get(id := cell_text(item.pop("image_id"))):
            yield Row(place, flatten(item), False, image)
        else:
            table.problems.append(f"{place}: image_id {id} is not among the file's images")
