"""Images and their captions, from the chosen columns of any number of tables."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from showtell.datasets.cells import captions_in, has_words, without_markers
from showtell.datasets.columns import JOINER, SPLIT_NAMES, Choice
from showtell.datasets.names import clean_name, is_photo
from showtell.datasets.table import PackedPhoto, Row, Table, cell_text, values_in
from showtell.errors import some

MAX_CAPTION_CHARACTERS = 10_000
_FLAGS = ("is_rejected", "is_precanned")  # VizWiz's, whose own scoring leaves such captions out
_ROUNDED_ID = re.compile(r"\d(\.\d+)?[eE]\+\d+")
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


@dataclass(slots=True)
class Entry:
    """What a file says about one image, beside its captions."""

    id: int | str | None = None
    split: str | None = None  # train, val or test; or whatever else the file calls it
    domain: str | None = None
    url: str | None = None  # to download it from
    photo: str | None = None  # a surer name for its photo than its own, if there is one
    packed: bool = False  # its photo lies inside the caption file
    files: tuple[str, ...] = ()  # the caption files that name it
    # The distinct values of the request's extra columns, by the file's own heading; none is blank.
    extra: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def add_extra(self, heading: str, values: Iterable[str]) -> None:
        if distinct := dict.fromkeys(filter(None, (*self.extra.get(heading, ()), *values))):
            self.extra[heading] = tuple(distinct)


class Record(NamedTuple):
    image: str
    caption: str  # may be empty
    place: str


@dataclass
class Records:
    """Captions in file order. Readers note each problem and go on, to tell all at once."""

    images: dict[str, Entry] = field(default_factory=dict)
    captions: list[Record] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)  # why each empty caption is empty
    guesses: list[str] = field(default_factory=list)  # columns that no heading settled
    readings: list[str] = field(default_factory=list)  # each file's format and columns
    has_named_image: bool = False  # some file has the image column that the user named

    def add(self, table: Table, choice: Choice, folder: str = "") -> list[str]:
        """Returns the names of the table's images, with `folder` in front."""
        self.has_named_image |= choice.image_was_named
        self.readings.append(f"{table.source}: {table.format}; {choice}")
        if choice.doubt:
            passed = f", not from {some(map(repr, choice.other_texts))}" * bool(choice.other_texts)
            self.guesses.append(
                f"{table.source}: read {choice}{passed}; change it with {choice.doubt}"
            )
        if choice.joined:
            self.warnings.append(f"{table.source}: each | is taken to part two captions")
        names, found = self._captions_by_row(table, choice, folder)
        texts, marker = without_markers([record.caption for record in found])
        if marker:
            self.warnings.append(
                f"{table.source}: start and end markers, such as {marker}, are dropped"
            )
            found = [one._replace(caption=text) for one, text in zip(found, texts, strict=True)]
        for record in found:
            self._caption(record)
        return names

    def _captions_by_row(
        self, table: Table, choice: Choice, folder: str
    ) -> tuple[list[str], list[Record]]:
        flags = [flag for flag in _FLAGS if flag in table.headings]
        names: dict[str, list[str]] = {}  # with the latest list of captions that each had
        naming, by_place = {choice.image, choice.id, choice.split}, dict[str, str]()
        found, flagged, last = [], 0, None
        keys = (choice.image, choice.id, choice.split, choice.url)
        for row in table.rows:
            place, cells, listed, about = row
            if about and naming.isdisjoint(cells):
                image, last = by_place[about.place], None
            elif (said := (*map(cells.get, keys), about, listed)) != last:  # else the same image
                last = None if listed or table.format == "Parquet" else said
                whole = Row(place, about.cells | cells) if about else row
                image = by_place[place] = self._image_of(whole, choice, folder, table.format)
                names.setdefault(image, [])
            for heading in choice.extra:
                values = (self._spelled(value, place) for value in values_in(cells.get(heading)))
                self.images[image].add_extra(heading, values)
            given = [cells[heading] for heading in choice.captions if heading in cells]
            if flags and any(str(cells.get(flag)).lower() in ("true", "1") for flag in flags):
                flagged += 1
            elif given:
                texts = [text for cell in given for text in captions_in(cell) if text] or [""]
                if choice.joined:
                    texts = [part for text in texts for part in JOINER.split(text)]
                if len(texts) == 1 or texts != names[image]:  # some repeat the list in each row
                    for text in texts:
                        found.append(Record(image, text, place))
                names[image] = texts
            elif not (listed or (about and about.cells.keys() & choice.captions)):
                self.problems.append(f"{place}: it has no {some(map(repr, choice.captions))}")
        if flagged:
            self.warnings.append(
                f"{table.source}: {flagged} rejected or canned captions are left out"
            )
        return list(names), found

    def _image_of(self, row: Row, choice: Choice, folder: str, format: str) -> str:
        cells, typed = row.cells, "JSON" in format
        cell, id, split = cells.get(choice.image), cells.get(choice.id), cells.get(choice.split)
        if isinstance(cell, list):
            if len(cell) > 1:
                self.problems.append(f"{row.place}: it names {len(cell)} images; give each a row")
            cell = next(iter(cell), None)
        name = self._spelled(id if row.listed and cell in (None, "") else cell, row.place)
        if isinstance(cell, int) or (row.listed and choice.image == "image_id"):
            id = cell
        elif id is not None and not (typed and isinstance(id, int | str)):
            id = int(text) if (text := self._spelled(id, row.place)).isdecimal() else text
        name = folder + name if name else name
        inside = (cell, *cells.values()) if format == "Parquet" else ()
        packed = next((v for v in inside if isinstance(v, PackedPhoto)), None)
        if packed and self.images.get(name, Entry()).photo not in (None, packed.unpacked):
            name = packed.unpacked  # another photo has that name, as 0.jpg in each split
        entry = self.images[name := self.image(name, row.place, id, split)]
        if packed:
            entry.photo, entry.packed = packed.unpacked, True
        elif choice.url and not is_photo(name):
            entry.photo = cell_text(cells.get(choice.url))
        if row.listed:
            entry.domain, entry.url = cells.get("domain"), cells.get("coco_url")
        return name

    def _spelled(self, value: Any, place: str) -> str:
        """A name or an id, as it was before a spreadsheet took it for a number."""
        text = cell_text(value).strip()
        if "+" in text and _ROUNDED_ID.fullmatch(text):
            self.problems.append(
                f"{place}: a spreadsheet has rounded the id to {text}. Export the original again, "
                "with that column as text"
            )
        return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text

    def image(self, name: str, place: str, id: object = None, split: object = None) -> str:
        if not (entry := self.images.get(name)):
            if not (name := clean_name(name)) or _HALF_CHARACTER.search(name):
                self.problems.append(f"{place}: no readable image name")
            entry = self.images.setdefault(name, Entry())
        if isinstance(id, int | str) and id != "":
            if entry.id is not None and str(entry.id) != str(id):
                self.problems.append(f"{place}: {name} has two ids, {entry.id} and {id}")
            entry.id = id
        if given := cell_text(split).strip().lower():
            known = SPLIT_NAMES.get(given, given)
            if entry.split not in (None, known):
                self.problems.append(f"{place}: {name} is in both {entry.split} and {given}")
            else:
                entry.split = known
        return name

    def _caption(self, record: Record) -> None:
        image, text, place = record
        if len(text) > MAX_CAPTION_CHARACTERS:
            self.problems.append(
                f"{place}: a caption of {len(text):,} characters is past the limit of "
                f"{MAX_CAPTION_CHARACTERS:,}"
            )
        elif not text.isascii() and _HALF_CHARACTER.search(text):
            self.problems.append(f"{place}: the caption holds half of a character; type it again")
        elif not has_words(text):
            what = f"'{text[:40]}' as a" if text else "an empty"
            self.dropped.append(f"{place}: {what} caption of {image} is dropped")
            self.captions.append(Record(image, "", place))
        else:
            self.captions.append(record)
