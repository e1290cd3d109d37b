"""Draw the demo's data."""

from pathlib import Path

from showtell.datasets.scenes import generate
from showtell.io.download import contents
from showtell.io.files import atomic, write_json


def run(count: int, out: Path) -> None:
    with atomic(Path(*contents([out]))) as draft:
        generate(draft, count)
    write_json(out, {"scenes": count})
