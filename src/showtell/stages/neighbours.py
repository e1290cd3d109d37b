"""The index of training photos that a consensus is drawn from."""

from collections.abc import Sequence
from pathlib import Path

from showtell.datasets.items import photos_of_all
from showtell.datasets.languages import training_language
from showtell.datasets.separation import training_copies
from showtell.io.files import atomic, read_json
from showtell.metrics.tokens import grouped_tokens
from showtell.model_folder.folder import ModelFolder
from showtell.model_folder.neighbours import Neighbours, stored_embeddings
from showtell.model_folder.trained_on import TrainedOn
from showtell.vision.store import Store


def run(
    language: str,
    captions: Path,
    features: Path,
    out: Path,
    captions_per_image: int | None = None,
    given: Sequence[str] = (),
    tokenized: bool = False,
) -> None:
    """Captions that were withheld from training, here or in a `given` model folder, stay out."""
    cards = [network.card for path in given for network in ModelFolder.open(path).networks()]
    limits = [captions_per_image, *(card.settings.text.captions_per_image for card in cards)]
    most = min(filter(None, limits), default=None)
    images = read_json(captions)["images"]
    with Store(features) as store:
        splits = {image["name"]: image["split"] for image in images}
        digests = store.digests_by_name()
        usable = {name for name in splits if name in store} - {*training_copies(splits, digests)}
        items = [i for i in images if i["split"] == "train" and i["name"] in usable]
        found = stored_embeddings(store, [item["name"] for item in items])
    groups = [item["captions"][:most] for item in items]
    tokens = grouped_tokens(groups, training_language(images, language), tokenized)
    with atomic(out) as draft:
        Neighbours(found, tokens).write(draft)
        photos = photos_of_all(item["name"] for item in items)
        TrainedOn.of(digests[photo] for photo in photos).write(draft)
