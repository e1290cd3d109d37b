"""Atomic writes, digests, and where things lie."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from showtell.errors import ShowtellError

PACKAGE = Path(__file__).parents[1]
LAUNCHER = str(PACKAGE / "__main__.py")
DRAFTS = ".*.draft"  # what `atomic` leaves behind if it is killed
MAX_TEXT_BYTES = 1 << 30  # Karpathy's COCO file has 144 MB


def check_size(path: Path, limit: int = MAX_TEXT_BYTES) -> None:
    if not os.path.isfile(path):
        raise ShowtellError(f"{path}: no such file. Relative paths start at {Path.cwd()}.")
    if (size := path.stat().st_size) > limit:
        raise ShowtellError(f"{path}: {size >> 20} MB is past the limit of {limit >> 20} MB.")


def read_json(path: Path) -> Any:
    """A JSON file that showtell wrote."""
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        ours = path.parts[0] in ("work", ".snakemake")
        remedy = "Delete it and run again" if ours else "Restore it from a copy, or build it again"
        raise ShowtellError(f"{path}: damaged ({error}). {remedy}.") from None


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a place to write a file or folder, which becomes `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft, old = (path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.draft") for _ in range(2))
    try:
        yield draft
        if not draft.is_dir():
            with draft.open("rb") as written:
                os.fsync(written.fileno())
        elif os.path.lexists(path):
            path.rename(old)  # in one step, so that half a folder never has the name
        draft.replace(path)
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise
    finally:
        remove(draft)
        remove(old)


def write_bytes(path: Path, data: bytes) -> None:
    with atomic(path) as draft:
        draft.write_bytes(data)


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, indent=indent)
    write_bytes(path, f"{text}\n".encode())


def write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    import numpy as np

    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def publish(source: Path, target: Path) -> None:
    """Give a finished file a second name, at no cost in space where there are hard links."""
    with atomic(target) as draft:
        try:
            draft.hardlink_to(source)
        except OSError:
            shutil.copy2(source, draft)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder() -> Path:
    """Where downloads that serve every working folder are kept."""
    return Path(os.environ.get("SHOWTELL_CACHE") or platformdirs.user_cache_dir("showtell"))


def project_folder() -> Path:
    """The Snakefile's folder: inside the package in a wheel, at the top of a checkout."""
    return PACKAGE / "project" if (PACKAGE / "project").is_dir() else PACKAGE.parents[1]
