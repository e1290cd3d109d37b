"""What decides a data set's pictures, besides the content of its files."""

from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from showtell.cache.paths import MEMO
from showtell.datasets.names import EXTRAS, extra_for
from showtell.errors import ShowtellError
from showtell.io.files import digest, read_json, write_json
from showtell.io.progress import Progress
from showtell.vision.photos import read_picture, stored_bits


def ways_of_reading(
    dataset: str, paths: Mapping[str, str], digests: Mapping[str, str | None]
) -> list[str]:
    """Empty for plain photos, whose rows from earlier releases are still right.

    Installing an extra brings in the photos that were skipped for lack of it.
    """
    needed = {extra_for(path) for path in paths.values() if path}
    ways = [extra for extra, module in EXTRAS.items() if extra in needed and find_spec(module)]
    files = {found: paths[name] for name, found in digests.items() if found}
    if _has_rescaled_photo(files, MEMO / f"{digest(['rescaled', dataset])}.json"):
        ways.append("rescaled")
    return ways


def _has_rescaled_photo(files: Mapping[str, str], memo: Path) -> bool:
    """`files` are paths by their digest. Each is looked at once, and only until one is found."""
    known: dict[str, bool] = read_json(memo) if memo.exists() else {}
    if any(map(known.get, files)):
        return True
    new = [file for file in files if file not in known]
    if not new:
        return False
    for file in Progress("opening", len(new), "photos", grows=False).over(new):
        path = Path(files[file])
        with suppress(ShowtellError):  # its job names a broken photo
            known[file] = stored_bits(path) > 8 and read_picture(path).is_rescaled
        if known.get(file):
            break
    with suppress(OSError):  # a folder that is read-only can still be planned in
        write_json(memo, known)
    return any(map(known.get, files))
