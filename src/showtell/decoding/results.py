"""The file in which every kind of model leaves a split's captions."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import Any

from showtell.datasets.items import has_photos
from showtell.datasets.separation import Image, seen_in_training, training_copies
from showtell.errors import ShowtellError
from showtell.io.files import read_json, write_arrays, write_json
from showtell.model_folder.trained_on import TrainedOn
from showtell.vision.store import Store


class Split:
    """A split's images. One that any of the `sources` lacks was skipped as bad, and is left out."""

    def __init__(self, captions: Path, split: str, sources: Sequence[Container[str]]) -> None:
        images = read_json(captions)["images"]
        self._splits = {image["name"]: image["split"] for image in images}
        self._groups = {image["name"]: image.get("groups", ()) for image in images}
        usable = {i["name"] for i in images if all(has_photos(s, i["name"]) for s in sources)}
        self.items = [i for i in images if i["split"] == split and i["name"] in usable]
        if not self.items:
            raise ShowtellError(f"{captions.parent.name} has no usable image in its {split} split.")
        self.names = [item["name"] for item in self.items]
        skipped = Counter(i["split"] for i in images if i["name"] not in usable)
        self.about = {"skipped_images": skipped[split], "skipped_in_any_split": skipped}

    def training_copies(self, stores: Iterable[Store]) -> list[str]:
        """Those that only the stores tell of, since the photos are downloaded or not at hand."""
        found = (training_copies(self._splits, store.digests_by_name()) for store in stores)
        return sorted(set().union(*found))

    def seen_in_training(self, stores: Iterable[Store], trained_on: TrainedOn) -> list[str]:
        """Those of its images that this model must not be scored on."""
        seen: set[str] = set()
        for store in stores:
            digests = store.digests_by_name()
            images = [Image.of(name, digests, self._groups[name]) for name in self._splits]
            seen |= seen_in_training(images, self._splits, trained_on.digests)
        return [name for name in self.names if name in seen]

    def write(
        self,
        written: Sequence[dict[str, Any]],
        out: Path,
        attention: Path,
        arrays: dict[str, Any] | None = None,
        **about: Any,
    ) -> None:
        """`written` has each image's `caption`, and whatever else the model can tell of it."""
        captions = [
            {"name": item["name"], "id": item["id"], "log_prob": None, "ended": True, "unmet": []}
            | {"words": said["caption"].split()}
            | said
            for item, said in zip(self.items, written, strict=True)
        ]
        write_arrays(attention, arrays or {})
        plain: dict[str, Any] = {"facts": {}, "style": None, "warnings": [], "cost": {}}
        write_json(out, {"captions": captions} | plain | self.about | about)


def scored_places(result: dict[str, Any]) -> list[int]:
    """Where, among the captions of such a file, those stand that are scored."""
    seen = set(result.get("seen_in_training", ()))
    return [place for place, row in enumerate(result["captions"]) if row["name"] not in seen]
