"""Delimited text as lines of cells, also where it was typed by hand."""

import csv
import re
from itertools import islice

from showtell.datasets.columns import Request
from showtell.datasets.contents import BARE_ID, FILE, URL, mostly
from showtell.datasets.headings import heads_captions, is_header
from showtell.datasets.names import SUFFIXES
from showtell.datasets.sheets import Line, as_lines, tabulate
from showtell.datasets.table import SAMPLE, Row, Table
from showtell.errors import ShowtellError

DELIMITERS = "\t|;,"
_FORMATS = {
    "\t": "TSV",
    "|": "CSV with pipes",
    ";": "CSV with semicolons",
    ",": "CSV",
    " ": "lines of an id and a caption",
}
_NAME = rf"\.(?:{SUFFIXES})(?:\.\d)?(?:#\w+)*"
_ID_FIRST = re.compile(r"[\w#-]*\d[\w#-]*[ ,;]")
_BESIDE_A_NAME = re.compile(
    rf'(?:{_NAME}|^"?[\w-]*\d[\w#-]*|^https?://[^\s{DELIMITERS}]+)"? *([{DELIMITERS}])'
    rf'|([{DELIMITERS}])(?:[^{DELIMITERS}]+{_NAME}"?|"?https?://\S+)$',
    re.IGNORECASE,
)


def read_delimited(text: str, source: str, request: Request) -> Table:
    texts = re.split(r"\r\n|\r|\n", text)
    sample = [line[:2000] for line in islice(filter(None, texts), SAMPLE)]
    if request.by_line and _has_only_captions(sample):
        return _read_plain_lines(texts, source)
    delimiter = _delimiter(sample, request)
    table = Table(source, _FORMATS[delimiter])
    lines: list[Line] = []
    at = 0
    while at < len(texts):
        cells, used = _split(texts, at, delimiter, table)
        lines.extend(as_lines(at + 1, cells))
        at += used
    return tabulate(lines, table, request, delimiter)


def _has_only_captions(lines: list[str]) -> bool:
    """Whether no line has a name or a second cell. A caption's own commas have a space behind."""
    if any(FILE.match(line) or URL.search(line) or "\t" in line for line in lines):
        return False
    headings = re.split(f"[{DELIMITERS}]", lines[0])
    if len(headings) > 1 and heads_captions(headings):
        return False
    return not mostly(re.search(r"[,;|]\S|\|", line) or _ID_FIRST.match(line) for line in lines)


def _read_plain_lines(texts: list[str], source: str) -> Table:
    """A blank line is an empty caption, so that the later ones keep their places."""
    lines = [*enumerate(texts[:-1] if texts[-1] == "" else texts, 1)]
    heading = "caption"
    is_headed = heads_captions(texts[:1]) or source.lower().endswith(".csv")
    if is_headed and len(texts[0].split()) == 1:  # a CSV file of one column
        heading = texts[0].strip('" ')
        reader = csv.reader(f"{text}\n" for _, text in lines[1:])
        try:
            lines = [(reader.line_num + 1, ",".join(cells)) for cells in reader]
        except csv.Error as error:
            raise ShowtellError(f"{source}: not CSV ({error}). Close its quotes.") from None
    rows = [Row(f"{source}, line {number}", {heading: text}) for number, text in lines]
    return Table(source, "a caption a line", rows, names_images=False)


def _delimiter(lines: list[str], request: Request) -> str:
    """The one that makes a header, else the one that most often stands beside the image's name."""
    for line in lines:
        for delimiter in DELIMITERS:
            cells = [cell.strip('"') for cell in line.split(delimiter)]
            if len(cells) > 1 and (is_header(cells) or request.names_one_of(cells)):
                return delimiter
    seen = [found[1] or found[2] for line in lines if (found := _BESIDE_A_NAME.search(line))]
    if seen:
        return max(DELIMITERS, key=seen.count)
    if any(FILE.fullmatch(line.split(" ")[0]) for line in lines):
        return "\t"  # a token file whose tabs have all become spaces
    if mostly(_ID_FIRST.match(line) and re.match(r"[\w-]+ [^\t]+$", line) for line in lines):
        return " "
    return max(DELIMITERS, key=lambda delimiter: sum(delimiter in line for line in lines))


def _split(lines: list[str], at: int, delimiter: str, table: Table) -> tuple[list[str], int]:
    """One row's cells, and how many lines they span.

    Token files and hand-typed tables do not escape quotes, so a quote that does not close, or
    that closes only in another image's row, is part of the caption.
    """
    if delimiter == " ":
        return lines[at].split(maxsplit=1), 1
    if '"' in lines[at]:
        following = (lines[i] + "\n" for i in range(at, min(at + SAMPLE, len(lines))))
        # In `a.jpg, "a dog"` the space is padding; in `a.jpg,a sign, "stop"` it is the caption's.
        padded = lines[at].partition(delimiter)[2].startswith(" ")
        reader = csv.reader(following, delimiter=delimiter, strict=True, skipinitialspace=padded)
        try:
            cells = next(reader)
        except csv.Error as error:
            if "end of data" in str(error) and at + reader.line_num == len(lines):
                table.warnings.append(
                    f"{table.source}, line {at + 1}: a quote opens and never closes. If the file "
                    "was cut off, export or copy it again"
                )
        else:
            inner = lines[at + 1 : at + reader.line_num]
            if not any(_starts_a_row(line, cells[0], delimiter, padded) for line in inner):
                return cells, reader.line_num
    return lines[at].split(delimiter), 1


def _starts_a_row(line: str, name_above: str, delimiter: str, padded: bool) -> bool:
    """Whether a line inside quotes is really the next image's row.

    `1945, seen from a balcony` is not, unless the row above looks like that too.
    """
    start, delimited, rest = line.partition(delimiter)
    by_id = BARE_ID.fullmatch(name_above) and not FILE.fullmatch(name_above)
    alike = by_id and rest.startswith(" ") == padded
    return bool(delimited and (BARE_ID if alike else FILE).fullmatch(start.strip('"')))
