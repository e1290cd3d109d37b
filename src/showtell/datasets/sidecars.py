"""A folder with a file of captions for each photo: `x.txt` or `x.json` for `x.jpg`."""

import re
from collections.abc import Container
from itertools import pairwise
from pathlib import Path

from showtell.datasets.columns import Request
from showtell.datasets.contents import FILE, mostly
from showtell.datasets.json_table import flatten, parse
from showtell.datasets.names import Finder, is_photo, walk
from showtell.datasets.table import Row, Table
from showtell.errors import ShowtellError
from showtell.io.text import read_text

TEXT_SUFFIXES = (".txt", ".caption")
_HEADING = re.compile(r"#+ .*|(?:[-*] |\d+\. )?\*\*.+\*\*.*|.*:")
_MARKDOWN = re.compile(r"^(?:#+|[-*]) |\*\*")
_ENDS_A_SENTENCE = re.compile(r"""[.!?。।]["”')]?$""")


def files_beside(
    photo: str, files: Container[str], suffixes: tuple[str, ...] = TEXT_SUFFIXES
) -> list[str]:
    """As x.txt or x.jpg.txt."""
    if not is_photo(photo):
        return []
    names = (
        stem + spelling
        for suffix in suffixes
        for spelling in (suffix, suffix.upper())
        for stem in (photo.rpartition(".")[0], photo)
    )
    return [name for name in names if name in files]


def read_sidecars(folder: Path, request: Request) -> Table:
    table = Table(str(folder), "a text file beside each photo")
    files = {name: Path(path) for name, path in walk(str(folder), table.problems.append)}
    photos = [*filter(is_photo, files)]
    texts = [name for name in files if name.lower().endswith(TEXT_SUFFIXES)]
    sidecars = _beside_each(photos, files, TEXT_SUFFIXES)
    as_json = {} if sidecars else _beside_each(photos, files, (".json",))
    sidecars = sidecars or as_json
    if not sidecars and (photos or 2 * len(texts) > len(files)):
        sidecars = _apart(photos, texts)

    contents = {}
    for image, (first, *others) in sidecars.items():
        text = read_text(files[first], request.encoding, table.warnings.append)
        contents[image] = re.sub(r"\r\n?", "\n", text)
        table.warnings += [f"{files[other]}: not read, as {first} is" for other in others]
    if not contents or (not photos and any(map(_is_a_table, contents.values()))):
        raise ShowtellError(f"{folder}: no photo in it has a .txt beside it. Name a caption file.")
    several_lines = [text for text in contents.values() if "\n" in text.strip()]
    as_prose = not as_json and mostly(map(_is_running_text, several_lines))
    if as_prose:
        table.warnings.append(f"{folder}: its files hold running text, so each is one caption")
    if as_json:
        table.format = "a JSON file beside each photo"
    elif not photos:
        table.format = "a text file named after each photo"

    for image in photos or sidecars:
        if image not in sidecars:
            table.rows.append(Row(str(files[image]), {"image": image}, listed=True))
            continue
        place = str(files[sidecars[image][0]])
        text = contents[image]
        if as_json:
            cells = _json_cells(text, place)
        else:
            cells = {"caption": [_as_one_line(text)] if as_prose else text.splitlines()}
        table.rows.append(Row(place, cells | {"image": image}))
    used = {name for names in sidecars.values() for name in names}
    table.warnings += [f"{files[name]}: no photo beside it" for name in texts if name not in used]
    return table


def _beside_each(
    photos: list[str], files: Container[str], suffixes: tuple[str, ...]
) -> dict[str, list[str]]:
    return {photo: found for photo in photos if (found := files_beside(photo, files, suffixes))}


def _apart(photos: list[str], texts: list[str]) -> dict[str, list[str]]:
    """Text files in a folder of their own, as captions/x.txt for images/x.jpg."""
    finder = Finder(photos)
    sidecars: dict[str, list[str]] = {}
    for text in texts:
        stem = text.rpartition(".")[0]
        images = finder.find(stem.split("/", 1)[-1]) if photos else [stem]
        if len(images) == 1:
            sidecars.setdefault(images[0], []).append(text)
    return sidecars


def _is_a_table(text: str) -> bool:
    """Whether its lines name photos, as those of a whole set's caption file do."""
    return mostly(FILE.match(line) for line in text[:10_000].splitlines() if line)


def _json_cells(text: str, place: str) -> dict[str, object]:
    value = parse(text, place)[0][1]
    cells = flatten(value if isinstance(value, dict) else {"captions": value})
    # The photo beside it is the one that is meant, whatever other files it names.
    return {key: cell for key, cell in cells.items() if not FILE.fullmatch(str(cell))}


def _is_running_text(text: str) -> bool:
    """Whether it has headings, paragraphs or wrapped sentences, and so not a caption a line."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if any(map(_HEADING.fullmatch, lines)):
        return True
    paragraphs = re.split(r"\n\s*\n", text.strip())
    if len(paragraphs) > 1 and any(re.search(r"[.!?]\s+\w", part) for part in paragraphs):
        return True
    is_one_text = lines[0][0].isupper() and bool(_ENDS_A_SENTENCE.search(lines[-1]))
    return is_one_text and mostly(
        below[0].islower() and not _ENDS_A_SENTENCE.search(above)
        for above, below in pairwise(lines)
    )


def _as_one_line(text: str) -> str:
    return " ".join(_MARKDOWN.sub("", line.strip()) for line in text.splitlines())
