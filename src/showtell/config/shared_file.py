"""Settings files that showtell shares with a user's own Snakemake workflow."""

import difflib
import logging
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from showtell.errors import ShowtellError
from showtell.io.files import project_folder

SECTION = "showtell"
SNAKEFILES = ("Snakefile", "snakefile", "workflow/Snakefile", "workflow/snakefile")
TEMPLATE = "examples/Snakefile"  # what `showtell init` writes

log = logging.getLogger(__name__)


def snakefile_here() -> Path | None:
    """The one that Snakemake finds in the working folder."""
    return next((Path(name) for name in SNAKEFILES if Path(name).is_file()), None)


def has_users_rules(snakefile: Path | None) -> bool:
    """Whether a Snakefile is more than showtell's own."""
    if not snakefile or not snakefile.is_file():
        return False
    ours = [project_folder() / name for name in ("Snakefile", TEMPLATE)]
    return all(snakefile.read_bytes() != file.read_bytes() for file in ours)


def our_part(layer: Mapping[str, Any], keys: Collection[str], shared: bool) -> Mapping[str, Any]:
    """What stands under `showtell:`. Without that, all; or in a `shared` file, our `keys`."""
    if SECTION in layer:
        section = layer[SECTION] or {}
        if not isinstance(section, Mapping):
            raise ShowtellError(f"{SECTION}: expected `key: value` settings, such as `datasets:`.")
        # What stands beside it is not ours, so a setting of ours there would have no effect.
        if not shared and (beside := [key for key in layer if key != SECTION]):
            raise ShowtellError(f"the settings have `{beside[0]}:` beside `{SECTION}:`. Indent it.")
        return section
    if not shared:
        return layer
    for key in layer:
        if key not in keys:
            _warn_if_like_ours(str(key), tuple(keys))
    return {key: value for key, value in layer.items() if key in keys}


@cache
def _warn_if_like_ours(key: str, keys: tuple[str, ...]) -> None:
    for ours in difflib.get_close_matches(key.lower(), keys, n=1, cutoff=0.8):
        log.warning(
            "warning: the setting `%s:` is left to your own rules; showtell's is `%s:`. "
            "If that is meant, put showtell's settings under `%s:`.",
            key,
            ours,
            SECTION,
        )
