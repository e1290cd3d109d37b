"""Which of a table's columns hold the images, their captions and their splits.

What the user says comes first, then well-known headings, then the cells. A choice that the
headings do not settle is said, and a tie is refused.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from showtell.config.data import Columns
from showtell.datasets.contents import (
    BARE_ID,
    BASE64,
    FILE,
    JOINER,
    URL,
    counts_up,
    is_category,
    is_decimal,
    is_prompt,
    is_prose,
    is_text,
    mostly,
)
from showtell.datasets.headings import (
    ANSWER,
    ANY_NAME,
    CAPTION,
    CREDIT,
    ID,
    IMAGE,
    PARTS,
    PREDICTION,
    REFERENCE,
    SPLIT_NAMES,
    best_fits,
    heading_key,
    heads_captions,
    heads_several,
    plain,
    role_of,
)
from showtell.datasets.image_cells import photos_in_cell
from showtell.datasets.table import SAMPLE, Table
from showtell.errors import ShowtellError, some

MAX_COLUMNS = 1000
IMAGE_OPTION = "--image-column or `columns: {image: …}`"
_NAME_ALL = "If a text is about all of its row's images, name them all, in their order"
SPLIT_OPTION = "`columns: {split: …}`"


class Request(NamedTuple):
    """What is wanted of a file, and what the user has said of it."""

    columns: Columns = Columns()
    encoding: str | None = None
    predictions: bool = False
    caption_option: str = "--caption-column or `columns: {caption: …}`"
    # An option that serves several files names columns that some of them may lack.
    optional: tuple[str, ...] = ()
    labels: bool = False  # the captions are names of groups, which may be numbers
    splits: bool = True  # whether a column of splits is read
    extra: frozenset[str] = frozenset()  # headings whose values go into `Entry.extra`
    by_line: bool = False  # whether a file may name no images, so that its rows are numbered

    def names_one_of(self, headings: Iterable[str]) -> bool:
        named = filter(None, [*self.columns.images, *self.columns.caption])
        wanted = {name.casefold() for name in named if not name.isdecimal()}
        return any(heading.strip().casefold() in wanted for heading in headings)


class Choice(NamedTuple):
    images: list[str]  # none if the rows are numbered instead
    captions: list[str]
    id: str | None
    split: str | None
    url: str | None  # beside a bare id, it may tell which photo is meant
    other_texts: list[str]
    image_was_named: bool
    joined: bool  # a cell holds several captions, with pipes between them
    may_hold_words: bool  # a list in a cell may be one caption, word by word
    predictions: bool
    encoded_photos: list[str]  # columns of base64, which are not read
    doubt: str  # empty if the user or the headings settled everything
    extra: list[str]  # those of the request's extra columns that the table has

    def __str__(self) -> str:
        parts: dict[str, Sequence[str | None]] = {
            "images": self.images,
            "captions": self.captions,
            "splits": [self.split],
        }
        return ", ".join(
            f"{what} from {_quoted(headings)}" for what, headings in parts.items() if any(headings)
        )


def choose(table: Table, request: Request) -> Choice:
    if len(table.headings) > MAX_COLUMNS:
        raise ShowtellError(f"{table.source}: past the limit of {MAX_COLUMNS:,} columns or keys.")
    said = request.columns
    images = _named(table, said.images, request)
    captions = _named(table, said.caption, request)
    splits = _named(table, [said.split], request)
    # A sample of each column that is still free. Every choice takes its columns out.
    cells = {h: table.sample(h) for h in table.headings if h not in (*images, *captions, *splits)}
    named = bool(images)
    extra = _extra_columns(table.headings, request.extra)
    encoded = [h for h in cells if mostly(map(BASE64.fullmatch, cells[h]))]
    cells = {h: cells[h] for h in cells if h not in encoded}
    doubts = []

    if not images and table.names_images:
        images, sure = _image_columns(cells, extra)
        if request.by_line and not sure:
            images = [h for h in images if not _names_nothing(cells[h])]
        if len(images) > 1:
            raise _unclear(table, "images", images, f"{IMAGE_OPTION}. {_NAME_ALL}")
        if not (images or request.by_line):
            raise _unclear(table, "images", images, IMAGE_OPTION)
        if images:
            _refuse_a_category(table, images[0], cells)
            del cells[images[0]]
        if images and not sure:
            doubts.append(IMAGE_OPTION)
    # Karpathy's imgid is only a row number.
    ids = [h for h in best_fits(cells, ID) if h != "imgid"]
    if not splits:
        splits, sure = _split_columns(table, cells)
        if request.splits and len(splits) > 1:
            raise _unclear(table, "splits", splits, SPLIT_OPTION)
        if request.splits and not sure:
            doubts.append(SPLIT_OPTION)
    urls = [h for h in cells if mostly(map(URL.fullmatch, cells[h]))]
    flags = [h for h in cells if cells[h] and {*map(str.lower, cells[h])} <= {"true", "false"}]
    cells = {h: cells[h] for h in cells if h not in (*ids, *splits, *flags)}

    prose = [h for h in cells if is_text(cells[h]) and is_prose(cells[h])]
    for heading in extra:
        if heading in cells and not heads_captions([heading]) and prose != [heading]:
            del cells[heading]
    prose = [h for h in prose if h in cells]
    if not captions:
        captions, sure = _caption_columns(cells, prose, request.predictions)
        captions = [*cells] if request.labels else captions
        # Several columns are right only if they are numbered, as `caption 1` and `caption 2`.
        numbered = len({*map(plain, captions)}) == 1 and plain(captions[0])
        tied = len(captions) > 1 and (request.predictions or not numbered)
        if tied or not (captions or all(row.listed for row in table.rows)):
            wanted = "predictions" if request.predictions else "captions"
            raise _unclear(table, wanted, captions, request.caption_option)
        if captions and not sure:
            doubts.append(request.caption_option)
    return Choice(
        images=images,
        captions=captions,
        id=ids[0] if ids else None,
        split=splits[0] if splits and request.splits else None,
        url=urls[0] if urls else None,
        other_texts=[h for h in prose if h not in captions],
        image_was_named=named,
        joined=not request.predictions and any(_joins_captions(table, h) for h in captions),
        may_hold_words=not (request.labels or any(map(heads_several, captions))),
        predictions=request.predictions,
        encoded_photos=encoded,
        doubt=", and ".join(doubts),
        extra=extra,
    )


def caption_keys(cells: dict[str, list[str]], predictions: bool) -> list[str]:
    """Which of an object's keys could hold its caption, given the texts under each."""
    prose = [key for key in cells if is_text(cells[key]) and is_prose(cells[key])]
    return _caption_columns(cells, prose, predictions)[0]


def _extra_columns(headings: list[str], wanted: Iterable[str]) -> list[str]:
    """The wanted columns, found by their whole heading or by a nested key's last part."""
    keys = {heading_key(heading) for heading in wanted}
    return [h for h in headings if keys & {heading_key(h), heading_key(h.rpartition(".")[2])}]


def _joins_captions(table: Table, heading: str) -> bool:
    cells = (row.cells.get(heading) for row in table.rows[:SAMPLE])
    piped = [isinstance(cell, str) and JOINER.search(cell) for cell in cells]
    return heads_several(heading) and mostly(piped)


def _named(table: Table, names: Iterable[str | None], request: Request) -> list[str]:
    """The columns that the user names: by heading, by a nested key's last part, or by number."""
    found = []
    for name in filter(None, names):
        known = table.headings
        folded = name.strip().casefold()
        fits = (
            [h for h in known if h == name]
            or [h for h in known if h.casefold() == folded]
            or [h for h in known if h.casefold().endswith(f".{folded}")]
            or [h for number, h in enumerate(known, 1) if str(number) == name]
        )
        if len(fits) > 1:
            raise ShowtellError(f"{table.source}: '{name}' could be {_quoted(fits)}. Name one.")
        if not (fits or name in request.optional):
            raise ShowtellError(f"{table.source}: no column '{name}'. It has {_quoted(known)}.")
        found += fits
    return found


def _image_columns(cells: dict[str, list[str]], extra: list[str]) -> tuple[list[str], bool]:
    """The best candidates, and whether their headings say so."""
    cells = {h: [str(name) for cell in cells[h] for name in photos_in_cell(cell)] for h in cells}
    filled = [h for h in cells if cells[h]]
    urls = [h for h in filled if mostly(map(URL.fullmatch, cells[h]))]
    files = [h for h in filled if mostly(map(FILE.fullmatch, cells[h]))]
    local = [h for h in files if h not in urls]
    if found := best_fits(local, IMAGE + ANY_NAME) or best_fits(files, IMAGE):
        return found, True
    if local:
        names = {tuple(cell.rpartition("/")[2] for cell in cells[h]) for h in local}
        return [max(local, key=lambda h: len(cells[h][0]))] if len(names) == 1 else local, False
    sentences = [h for h in filled if mostly(cell.count(" ") > 1 for cell in cells[h])]
    if found := best_fits(filled, IMAGE):
        return found, found[0] not in sentences
    if found := files or best_fits(filled, ANY_NAME) or urls:
        return found, not (files or urls)
    labels = [h for h in filled if len(cells[h]) > 5 and {*cells[h]} <= {"0", "1"}]
    filled = [h for h in filled if h not in sentences + labels]
    ids = [
        h for h in filled if mostly(BARE_ID.fullmatch(c) and not is_decimal(c) for c in cells[h])
    ]
    # A patient's id names the images only where nothing else can.
    filled.sort(key=lambda heading: heading in extra)
    ids.sort(key=lambda heading: heading in extra)
    codes = [h for h in ids if not counts_up(cells[h])]
    return [h for h in codes if h not in extra] or codes or ids[:1] or filled[:1], False


def _names_nothing(cells: list[str]) -> bool:
    """As a column of scores, or one with the model's name, does."""
    return is_category(cells) or mostly(map(is_decimal, cells))


def _refuse_a_category(table: Table, heading: str, cells: dict[str, list[str]]) -> None:
    """A column such as `image` may hold the kind of view, while another holds the images' ids."""
    ids = [h for h in cells if h != heading and mostly(map(BARE_ID.fullmatch, cells[h]))]
    if is_category(cells[heading]) and ids:
        kinds = dict.fromkeys(cells[heading])
        raise ShowtellError(
            f"{table.source}: '{heading}' holds only {_quoted(kinds)}, so the images may be named "
            f"in {_quoted(ids)}. Say which column names them with {IMAGE_OPTION}."
        )


def _split_columns(table: Table, cells: dict[str, list[str]]) -> tuple[list[str], bool]:
    holding = [h for h in cells if any(cell.lower() in SPLIT_NAMES for cell in cells[h])]
    if found := best_fits(cells, ["split"]) or best_fits(holding, ["set|subset"]):
        return found[:1], True
    for heading in holding:
        splits = {SPLIT_NAMES.get(str(row.cells.get(heading)).lower()) for row in table.rows}
        if all(splits) and len(splits) > 1:
            found.append(heading)
    return found, not found


def _describes_no_photo(heading: str, cells: list[str]) -> bool:
    """Whether a column holds what a model was asked, or texts about parts of the photo."""
    *parents, last = map(plain, heading.split("."))
    if any(re.fullmatch(PARTS, parent) for parent in parents):
        return True
    # A poor model may well give every photo the same caption.
    is_named_a_caption = role_of(heading) or best_fits([last], (CAPTION[0], ANSWER))
    return is_prompt(cells) and not is_named_a_caption


def _caption_columns(
    cells: dict[str, list[str]], prose: list[str], predictions: bool
) -> tuple[list[str], bool]:
    """The best candidates, and whether their headings leave no doubt."""
    wanted_role = PREDICTION if predictions else REFERENCE
    other_role = REFERENCE if predictions else PREDICTION
    wanted = [h for h in cells if role_of(h) == wanted_role]
    opposite = [h for h in cells if role_of(h) == other_role]
    roleless = [h for h in cells if not role_of(h) and not best_fits([h], [CREDIT])]
    beside_the_point = [h for h in roleless if _describes_no_photo(h, cells[h])]
    if any(h in prose and h not in beside_the_point for h in roleless):
        roleless = [h for h in roleless if h not in beside_the_point]

    texts = [h for h in cells if is_text(cells[h])]
    by_heading = [
        [h for h in roleless if best_fits([h, h.rpartition(".")[2]], [pattern])]
        for pattern in CAPTION
    ]
    candidates = [
        # A `reference` that holds catalogue numbers is not meant. A blank `prediction` is.
        [h for h in wanted if h in texts or (predictions and not cells[h])],
        *(group for group in by_heading if any(h in texts for h in group)),
        *by_heading,
        wanted,
    ]
    if best := next(filter(None, candidates), None):
        return best, all(h in best or h in opposite for h in prose)
    unknown = [h for h in roleless if h in texts]
    return [h for h in unknown if h in prose] or opposite or unknown, False


def _quoted(headings: Iterable[str | None]) -> str:
    return some((f"'{heading}'" for heading in headings), 12)


def _unclear(table: Table, what: str, tied: list[str], option: str) -> ShowtellError:
    cause = f"{_quoted(tied)} fit equally" if tied else f"none of {_quoted(table.headings)} fits"
    return ShowtellError(
        f"{table.source}: cannot tell which columns hold the {what}: {cause}. Say which with "
        f"{option}."
    )
