"""Reading through a data set's photos, to find the bad ones before the long work."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from showtell.datasets.names import UNREAD, Finder, is_unread, unread_warning, walk
from showtell.errors import ShowtellError, some
from showtell.io.progress import Progress
from showtell.io.streams import prefetched
from showtell.vision.levels import Window
from showtell.vision.photos import read_picture
from showtell.vision.picture_keys import picture_key


class Facts(NamedTuple):
    size: tuple[int, int]
    bits: int
    has_more_pages: bool
    is_rescaled: bool

    def key(self, digest: str, window: Window | None) -> str:
        is_plain = not self.is_rescaled and not (window and self.bits > 8)
        return digest if is_plain else picture_key(digest, window)


@dataclass
class Inspection:
    good: dict[str, Facts] = field(default_factory=dict)  # by name
    bad: dict[str, str] = field(default_factory=dict)  # what is wrong, by name
    unread: list[str] = field(default_factory=list)  # files in other formats, which no one named

    def warnings(self) -> Iterator[str]:
        if self.unread:
            yield unread_warning(self.unread)
        if paged := [name for name, facts in self.good.items() if facts.has_more_pages]:
            yield f"only the first page or frame of many is read ({len(paged)}): {some(paged, 3)}"


def inspect_photos(
    names: Sequence[str],
    paths: Mapping[str, str],
    folders: Sequence[str],
    threads: int,
    window: Window | None = None,
) -> Inspection:
    """It runs the very loader of the pipeline, so what passes here fails no job."""

    def read(name: str) -> Facts | str | None:
        if (path := paths.get(name)) is None:
            return None
        try:
            path.encode()
            picture = read_picture(path, window)
        except UnicodeEncodeError:
            return f"{path!a}: its name is not UTF-8; rename it"
        except ShowtellError as error:
            return str(error)
        return Facts(picture.image.size, picture.bits, picture.has_more_pages, picture.is_rescaled)

    files = (file for folder in folders for file in walk(folder, lambda _: None))
    unread = {name: path for name, path in files if is_unread(name)}
    finder = Finder(unread)
    found = Inspection()
    outcomes = prefetched(read, names, threads=threads, ahead=64)
    progress = Progress("checking", len(names), "photos")
    for outcome, name in zip(progress.over(outcomes), names, strict=True):
        if isinstance(outcome, Facts):
            found.good[name] = outcome
        elif outcome:
            found.bad[name] = outcome
        elif others := finder.find(name):
            found.bad[name] = f"{unread.pop(others[0], name)}: {UNREAD}"
        else:
            found.bad[name] = f"{name}: not found in {some(folders)}"
    found.unread = list(unread.values())
    return found
