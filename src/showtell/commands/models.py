"""`showtell import-m2`."""

from pathlib import Path

from showtell.errors import ShowtellError
from showtell.model_folder.authors import import_checkpoint


def import_m2(checkpoint: Path, vocab: Path, out: Path) -> None:
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise ShowtellError(f"{out} is there already. Choose another --out.")
    card = import_checkpoint(checkpoint, vocab, out.resolve())
    print(f"{out}: a model for features {card.features} wide")
