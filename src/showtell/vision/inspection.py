"""Reading through a data set's photos, to find the bad ones before the long work."""

from collections.abc import Mapping, Sequence

from showtell.errors import ShowtellError, some
from showtell.io.progress import Progress
from showtell.io.streams import prefetched
from showtell.vision.photos import load_photo


def bad_photos(
    names: Sequence[str], paths: Mapping[str, str], folders: Sequence[str], threads: int
) -> dict[str, str]:
    """What is wrong, by the name of each photo that is missing or broken."""

    def fault(name: str) -> str | None:
        if (path := paths.get(name)) is None:
            return f"{name}: not found in {some(folders)}"
        try:
            path.encode()
            load_photo(path)
        except UnicodeEncodeError:
            return f"{path!a}: its name is not UTF-8; rename it"
        except ShowtellError as error:
            return str(error)
        return None

    found = prefetched(fault, names, threads=threads, ahead=64)
    faults = Progress("checking", len(names), "photos").over(found)
    return {name: fault for fault, name in zip(faults, names, strict=True) if fault}
