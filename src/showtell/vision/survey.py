"""Reading through a data set's photos, to find the bad ones and to know the rest by content."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from showtell.datasets.manifest import Manifest
from showtell.errors import ShowtellError, some
from showtell.files import file_digest, stamp
from showtell.progress import Progress
from showtell.streams import prefetched
from showtell.vision.photos import check_photo


def inspect_photos(
    manifest: Manifest, folders: Sequence[str], known: dict[str, list[Any]], threads: int
) -> tuple[dict[str, str], list[str]]:
    """Good photos' digests by name, and a line for each bad one.

    `known` holds [stamp, digest] by path, to spare unchanged photos, and is brought up to date.
    """

    def inspect(name: str) -> str | ShowtellError:
        if (path := manifest.paths.get(name)) is None:
            return ShowtellError(f"{name}: not found in {some(folders)}")
        try:
            now = stamp(path)
            if known.get(path, [None])[0] != now:
                path.encode()
                check_photo(Path(path))
                known[path] = [now, file_digest(Path(path))[:32]]
        except UnicodeEncodeError:
            return ShowtellError(f"{path!a}: its name is not UTF-8; rename it")
        except OSError as error:
            return ShowtellError(f"{path}: cannot be read ({error.strerror})")
        except ShowtellError as error:
            return error
        return known[path][1]

    names, digests, bad = [item.name for item in manifest.items], {}, []
    progress = Progress("checking", len(names), "photos")
    for name, found in zip(
        names, prefetched(inspect, names, threads=threads, ahead=64), strict=True
    ):
        if isinstance(found, ShowtellError):
            bad.append(str(found))
        else:
            digests[name] = found
        progress.advance()
    return digests, bad
