"""The output file of a bulk captioning run, which goes on where it stopped.

Two rules keep work from being lost:

- A new row is appended at once. The row that it replaces is taken out only at the end, in one
  atomic write, so a kill leaves two rows for a photo and never none.
- A row that a person has changed or added stays, unless `overwrite` is asked for.
"""

import logging
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from showtell.datasets.items import item_name, photos_of
from showtell.decoding.caption_rows import Fields, Row, RowFile, Stamp, name_of, wording_of
from showtell.errors import ShowtellError, listing
from showtell.io.files import atomic, digest, file_digest
from showtell.io.locks import try_lock

log = logging.getLogger(__name__)


class Due(NamedTuple):
    """A row that is still to be written."""

    image: str  # the name that it will have
    stamp: Stamp
    replaces: list[Row]


class CaptionLog:
    """Within `open`, ask `has` about each photo, and `add` the captions of those that it lacks.

    An item's name may stand for a photo's path.
    """

    def __init__(self, path: Path, how: str, overwrite: bool = False) -> None:
        """`how` is a digest of the model and the options."""
        self._file = RowFile(path)
        self.name = str(path)  # as it was given
        self.path = self._file.path
        self._how = how[:8]
        self._overwrite = overwrite
        self._rows = defaultdict[str, list[Row]](list)  # by image name
        self._doubtful: Row | None = None
        self._can_append = False
        self._due: dict[str, Due] = {}  # by photo
        self._edits: dict[str, str | None] = {}  # the new text of a row, or None to take it out
        self._spared: list[Row] = []  # would have been replaced, but may be a person's

    @contextmanager
    def open(self) -> Iterator["CaptionLog"]:
        lock = try_lock(self.path.with_name(f".{self.path.name}.lock"))
        if not lock:
            raise ShowtellError(f"another run is writing {self.path}. Wait for it.")
        try:
            self._read()
            yield self
            self._tell_what_was_spared()
        finally:
            try:
                if self._edits:
                    self._rewrite()
            finally:
                lock.release()

    def has(self, photo: str) -> bool:
        """Whether the file needs no new row for this photo."""
        try:
            now = self._stamp_of(photo)
        except OSError:
            return False  # captioning it will say why
        rows = [row for row in self._named(photo) if self._is_of(row, now)]
        current, outdated, spared = self._sorted(rows, now)
        self._spared += spared
        for row in current:
            self._note_move(row, now)
        if current:
            # A kill has left them beside their replacement.
            self._take_out([row for row in outdated if row is not self._doubtful])
            return True
        if spared and not outdated:
            return True
        name_is_taken = any(row not in rows for row in self._rows[photo])
        image = _absolute(photo) if name_is_taken else photo
        self._due[photo] = Due(image, now, outdated)
        return False

    def add(self, fields: Fields) -> None:
        """Write a photo's row, unless it needs none. `fields` lacks only the stamp."""
        photo = fields["image"]
        if photo not in self._due and self.has(photo):
            return
        due = self._due.pop(photo)
        fields = fields | {"image": due.image}
        if self._file.is_csv:
            fields.pop("alternatives", None)
        stamp = due.stamp._replace(
            name=name_of(fields),
            wording=wording_of(fields),
            content=due.stamp.content or _content_of(photo),
        )
        text = self._file.row_text(fields | {"stamp": str(stamp)})
        doubtful = self._doubtful
        if doubtful and doubtful in due.replaces and not text.startswith(doubtful.text):
            self._spared.append(doubtful)
            return
        if not self._can_append:
            self._rewrite()
        with self.path.open("ab") as file:
            file.write(self._file.lines([text]))
        self._take_out(due.replaces)

    def _read(self) -> None:
        contents = self._file.read()
        self._can_append = contents.ends_in_line_end and not contents.has_old_columns
        if contents.cut_off:
            log.info("%s ends in an unfinished row, which goes: %r", self.path, contents.cut_off)
        for row in contents.rows:
            self._rows[row.image].append(row)
        # A last row with no stamp and no line end is a person's, or ours and broken off within
        # its caption. It is ours if the row that we would write begins with it.
        is_open = contents.rows and not (contents.ends_in_line_end or contents.cut_off)
        if is_open and not contents.rows[-1].stamp and not self._overwrite:
            self._doubtful = contents.rows[-1]

    def _sorted(self, rows: list[Row], now: Stamp) -> tuple[list[Row], list[Row], list[Row]]:
        """A photo's rows that still hold, those to replace, and outdated ones that must stay."""
        current = []
        outdated = []
        spared = []
        for row in rows:
            stamp = row.stamp or Stamp()
            holds = stamp.how == now.how and stamp.content == now.content
            is_protected = not (row.is_as_written or self._overwrite or row is self._doubtful)
            if holds and (row.is_as_written or is_protected):
                current.append(row)
            elif is_protected:
                spared.append(row)
            else:
                outdated.append(row)
        return current, outdated, spared

    def _named(self, photo: str) -> list[Row]:
        names = dict.fromkeys([photo, _absolute(photo)])
        return [row for name in names for row in self._rows[name]]

    def _stamp_of(self, photo: str) -> Stamp:
        """As the photo is now. Its content is left for later if there is no row to compare with."""
        paths = [os.path.realpath(path) for path in photos_of(photo)]
        place = digest(item_name(os.path.relpath(path, self.path.parent) for path in paths))[:12]
        figures = []
        for found in map(os.stat, paths):
            figures += [found.st_size, found.st_mtime_ns, found.st_ctime_ns]
        status = digest(figures)[:12]
        now = Stamp(how=self._how, place=place, status=status)
        rows = self._named(photo)
        for row in rows:
            if row.stamp and row.stamp.place == place and row.stamp.status == status:
                return now._replace(content=row.stamp.content)
        return now._replace(content=_content_of(photo)) if rows else now

    def _is_of(self, row: Row, photo: Stamp) -> bool:
        """A row with a photo's name may be of another folder's photo, from a run started there."""
        if not row.stamp or not row.stamp.place or row.is_renamed:
            return True
        return row.stamp.place == photo.place or row.stamp.content == photo.content

    def _note_move(self, row: Row, now: Stamp) -> None:
        """Stamp a touched or moved photo's row anew, so that the next run need not read it."""
        assert row.stamp
        stamp = row.stamp._replace(place=now.place, status=now.status)
        if stamp != row.stamp:
            self._edits[row.text] = row.text.replace(str(row.stamp), str(stamp))

    def _take_out(self, rows: list[Row]) -> None:
        for row in rows:
            self._edits[row.text] = None

    def _rewrite(self) -> None:
        """Apply the edits to the file as it is now, since a person may have saved it meanwhile."""
        texts = [self._edits.get(row.text, row.text) for row in self._file.read().rows]
        with atomic(self.path) as draft:
            draft.write_bytes(self._file.whole_file([text for text in texts if text is not None]))
            with suppress(OSError):
                shutil.copymode(self.path, draft)
        self._can_append = True

    def _tell_what_was_spared(self) -> None:
        cases = []
        for row in self._spared:
            if not row.stamp:
                cases.append(f"{row.image}: added by hand")
            elif row.stamp.wording:
                cases.append(f"{row.image}: changed by hand")
            else:
                cases.append(f"{row.image}: an earlier showtell wrote it, so a change cannot show")
        if cases:
            heading = f"warning: these rows of {self.path} are not this run's captions, and stay"
            log.warning(listing(heading, cases, "--overwrite replaces them."))


def _absolute(photo: str) -> str:
    return item_name(map(os.path.abspath, photos_of(photo)))


def _content_of(photo: str) -> str:
    try:
        digests = [file_digest(Path(path)) for path in photos_of(photo)]
    except OSError:  # captioning it will say why
        return "0" * 12
    return (digests[0] if len(digests) == 1 else digest(digests))[:12]
