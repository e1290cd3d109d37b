"""Images and their captions, from the chosen columns of any number of tables."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from showtell.datasets.cells import are_words, captions_in, has_words
from showtell.datasets.columns import Choice
from showtell.datasets.contents import JOINER
from showtell.datasets.headings import SPLIT_NAMES
from showtell.datasets.image_cells import photos_in_row
from showtell.datasets.items import MAX_PHOTOS, item_name, photos_of
from showtell.datasets.markers import without_markup
from showtell.datasets.names import clean_name, is_photo
from showtell.datasets.table import SAMPLE, PackedPhoto, Row, Table, cell_text, values_in
from showtell.errors import ShowtellError, some

MAX_CAPTION_CHARACTERS = 10_000
_FLAGS = ("is_rejected", "is_precanned")  # VizWiz's, whose own scoring leaves such captions out
_ROUNDED_ID = re.compile(r"\d(\.\d+)?[eE]\+\d+")
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


@dataclass(slots=True)
class Entry:
    """What a file says about one image or item, beside its captions."""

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

    def surer_names(self, name: str) -> dict[str, str]:
        """For each photo of the item that is called `name`."""
        surer = photos_of(self.photo) if self.photo else []
        return dict(zip(photos_of(name), surer, strict=False))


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
    by_line: bool = False  # some file names no images, so its rows are called 1, 2, 3, …

    def add(self, table: Table, choice: Choice, folder: str = "") -> list[str]:
        """Returns the names of the table's images, with `folder` in front."""

        def note(text: str) -> None:
            self.warnings.append(f"{table.source}: {text}")

        self.has_named_image |= choice.image_was_named
        self.by_line |= not choice.images
        self.readings.append(f"{table.source}: {table.format}; {choice}")
        if choice.doubt:
            reading = f"{table.source}: read {choice}"
            if choice.other_texts:
                reading += f", not from {some(map(repr, choice.other_texts))}"
            self.guesses.append(f"{reading}; change it with {choice.doubt}")
        if choice.joined:
            note("each | is taken to part two captions")
        if choice.encoded_photos:
            note(
                f"the photos inside the file, in {some(map(repr, choice.encoded_photos))}, are not "
                f"read. To use them, save each in a folder, named after its '{some(choice.images)}'"
            )

        images = self._images_by_row(table, choice, folder)
        found = self._captions_by_row(table, choice, images, note)
        if _are_parallel(found):
            note(
                "each row has as many captions as images, and every caption is taken to be about "
                "all of them. If each image has its own, give each a row"
            )
        texts = without_markup([record.caption for record in found], note)
        for record, text in zip(found, texts, strict=True):
            self._caption(record if text is record.caption else record._replace(caption=text))
        return list(dict.fromkeys(images))

    def _images_by_row(self, table: Table, choice: Choice, folder: str) -> list[str]:
        if not choice.images:
            return [self.image(str(n), row.place) for n, row in enumerate(table.rows, 1)]
        naming = {*choice.images, choice.id, choice.split}
        keys = (*choice.images, choice.id, choice.split, choice.url)
        images: list[str] = []
        by_place: dict[str, str] = {}
        said_above = None  # a row that says the same of its image is not looked at again
        for row in table.rows:
            place, cells, listed, about = row
            if about and naming.isdisjoint(cells):
                image = by_place[about.place]
                said_above = None
            elif (said := (*map(cells.get, keys), about, listed)) != said_above:
                # In Parquet, two photos may have one name.
                said_above = None if listed or table.format == "Parquet" else said
                whole = Row(place, about.cells | cells) if about else row
                image = self._image_of(whole, choice, folder, table.format)
                by_place[place] = image
            for heading in choice.extra:
                values = (self._spelled(value, place) for value in values_in(cells.get(heading)))
                self.images[image].add_extra(heading, values)
            images.append(image)
        return images

    def _captions_by_row(
        self, table: Table, choice: Choice, images: list[str], note: Callable[[str], None]
    ) -> list[Record]:
        flags = [flag for flag in _FLAGS if flag in table.headings]
        flagged = 0
        by_word = choice.may_hold_words and _holds_words(table, choice)
        if by_word:
            note("each list of words is read as one caption")
        found = []
        latest: dict[str, list[str]] = {}  # the captions in each image's last row
        for (place, cells, listed, about), image in zip(table.rows, images, strict=True):
            given = [cells[heading] for heading in choice.captions if heading in cells]
            if flags and any(str(cells.get(flag)).lower() in ("true", "1") for flag in flags):
                flagged += 1
            elif given:
                try:
                    texts = _texts(given, choice, by_word)
                except ShowtellError as error:
                    self.problems.append(f"{place}: {error}")
                    continue
                # Some files repeat an image's whole list in each of its rows.
                if len(texts) == 1 or texts != latest.get(image):
                    found += [Record(image, text, place) for text in texts]
                latest[image] = texts
            elif not (listed or (about and about.cells.keys() & choice.captions)):
                self.problems.append(f"{place}: it has no {some(map(repr, choice.captions))}")
        if flagged:
            note(f"{flagged} rejected or canned captions are left out")
        return found

    def _image_of(self, row: Row, choice: Choice, folder: str, format: str) -> str:
        cells = row.cells
        typed = "JSON" in format  # there, "42" and 42 are different ids
        photos = photos_in_row(map(cells.get, choice.images))
        cell = photos[0] if len(photos) == 1 else None
        id = cells.get(choice.id)
        name = self._spelled(id if row.listed and cell in (None, "") else cell, row.place)
        if isinstance(cell, int) or (row.listed and choice.images == ["image_id"]):
            id = cell
        elif id is not None and not (typed and isinstance(id, int | str)):
            id = int(text) if (text := self._spelled(id, row.place)).isdecimal() else text
        if len(photos) > 1:
            return self._item_of(photos, row, id, cells.get(choice.split), folder)
        name = folder + name if name else name
        inside = (cell, *cells.values()) if format == "Parquet" else ()
        packed = next((v for v in inside if isinstance(v, PackedPhoto)), None)
        if packed and self.images.get(name, Entry()).photo not in (None, packed.unpacked):
            name = packed.unpacked  # another photo has that name, as 0.jpg in each split
        entry = self.images[name := self.image(name, row.place, id, cells.get(choice.split))]
        if packed:
            entry.photo = packed.unpacked
            entry.packed = True
        elif choice.url and not is_photo(name):
            entry.photo = cell_text(cells.get(choice.url))
        if row.listed:
            entry.domain = cells.get("domain")
            entry.url = cells.get("coco_url")
        return name

    def _item_of(self, photos: list[Any], row: Row, id: object, split: object, folder: str) -> str:
        if len(photos) > MAX_PHOTOS:
            self.problems.append(
                f"{row.place}: it names {len(photos):,} images for one text, past the limit of "
                f"{MAX_PHOTOS}. Choose some, or give each a row"
            )
            photos = photos[:MAX_PHOTOS]
        names = [folder + clean_name(self._spelled(photo, row.place)) for photo in photos]
        packed = all(isinstance(photo, PackedPhoto) for photo in photos)
        if packed:  # their own names may be 0.jpg and 1.jpg in every row
            names = [photo.unpacked for photo in photos]
        name = self.image(item_name(names), row.place, id, split)
        if packed:
            self.images[name].photo = name
            self.images[name].packed = True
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


def _are_parallel(found: list[Record]) -> bool:
    """Whether a row's lists may have been meant to pair each image with one caption."""
    if not found or len(photos_of(found[0].image)) == 1:
        return False
    counts = Counter((record.image, record.place) for record in found)
    return all(len(photos_of(image)) == count for (image, _), count in counts.items())


def _holds_words(table: Table, choice: Choice) -> bool:
    cells = (row.cells[h] for row in table.rows for h in choice.captions if h in row.cells)
    with suppress(ShowtellError):  # such a cell is named when its row is read
        return are_words(captions_in(cell, choice.predictions) for cell in islice(cells, SAMPLE))
    return False


def _texts(cells: list[Any], choice: Choice, by_word: bool) -> list[str]:
    """The captions in one row's cells. A row without any has an empty one."""
    texts: list[str] = []
    for cell in cells:
        inside = filter(None, captions_in(cell, choice.predictions))
        texts += [" ".join(inside)] if by_word else inside
    if choice.joined:
        texts = [part for text in texts for part in JOINER.split(text)]
    return [*filter(None, texts)] or [""]
