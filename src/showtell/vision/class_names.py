"""The names of the Visual Genome detector's classes, which its weights do not hold."""

from pathlib import Path

from showtell.errors import ShowtellError
from showtell.io.text import read_text

VG_CLASSES = 1600
PUBLISHED_NAMES = (
    "https://raw.githubusercontent.com/peteanderson80/bottom-up-attention/"
    "514e561b7179be38f7f93ada102cdf98a5e32c72/data/genome/1600-400-20/objects_vocab.txt"
)


def read_class_names(path: Path) -> list[str]:
    """A class is on each line. Of several spellings, such as `television,tv`, the first counts."""
    lines = read_text(path).splitlines()
    names = [name for line in lines if (name := line.partition(",")[0].strip().lower())]
    if len(names) != VG_CLASSES:
        raise ShowtellError(
            f"{path}: {len(names)} class names, where the detector has {VG_CLASSES}. "
            f"Set the extractor's `classes:` to a copy of {PUBLISHED_NAMES}"
        )
    return names
