"""What a photo cost the job that captioned it or extracted its rows, for comparisons to show."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from showtell.cache.paths import saved
from showtell.io.files import read_json, write_json


def parameters(*modules: Any) -> int:
    return sum(weight.numel() for module in modules for weight in module.parameters())


def note_extraction(rows: Path, weights: int, seconds: float, photos: int) -> None:
    """Keep the cost beside the rows. The job with the most photos has measured it best."""
    file = rows / "cost.json"
    if not file.exists() or read_json(file)["photos"] <= photos:
        write_json(file, {"parameters": weights, "seconds": seconds / photos, "photos": photos})


def with_extraction(cost: dict[str, Any], stores: Mapping[Path, str | None]) -> dict[str, Any]:
    """Add what extraction cost. That is not known of imported features, or once work/ is gone.

    `stores` has the key of each store's rows. A store lies in a folder named after its data set.
    """
    rows = {saved("rows", path.parent.name, str(key)) for path, key in stores.items()}
    files = [folder / "cost.json" for folder in rows]
    if not all(file.exists() for file in files):
        return cost | {"from": "features"}
    parts = [cost, *map(read_json, files)]
    return {key: sum(part[key] for part in parts) for key in cost} | {"from": "photo"}
