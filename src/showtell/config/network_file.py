"""The Python file that holds a user's network: what it consists of, and running it."""

import ast
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from showtell.config.network_imports import import_privately
from showtell.errors import ShowtellError, some
from showtell.io.files import check_size, digest, file_digest

MAX_BYTES = 1 << 20


def split_source(source: str) -> tuple[Path, str]:
    file, _, name = source.strip().rpartition(":")
    if not (file.endswith(".py") and name.isidentifier()):
        raise ShowtellError(f"'{source}' must name a file and a class, as mine.py:MyDecoder does")
    return Path(file).expanduser(), name


def _parsed(path: Path) -> ast.Module:
    check_size(path, MAX_BYTES)
    try:
        return ast.parse(path.read_bytes(), path)
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or 1
        cause = getattr(error, "msg", error)
        raise ShowtellError(f"{path}, line {line}: not valid Python: {cause}.") from None


def code_files(path: Path) -> list[Path]:
    """The file, and the modules and packages beside it that it imports. None of them is run."""
    files = [path]
    for file in files:  # grows as imports are found
        for name in _imported_names(_parsed(file)):
            top = name.partition(".")[0]
            beside = [*path.parent.glob(f"{top}.py"), *(path.parent / top).rglob("*.py")]
            files += sorted({*beside} - {*files})
    return files


def _imported_names(code: ast.Module) -> Iterator[str]:
    for node in ast.walk(code):
        if isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
        elif isinstance(node, ast.Import | ast.ImportFrom):  # also `from . import layers`
            yield from (alias.name for alias in node.names if alias.name != "*")


def code_key(path: Path) -> str:
    return digest([*map(file_digest, code_files(path))])


@contextmanager
def blaming(path: Path, doing: str) -> Iterator[None]:
    """Turn whatever a user's code raises into a message with its file and line."""
    try:
        yield
    except ShowtellError:
        raise
    except (Exception, SystemExit) as error:
        place = str(path)
        for frame in traceback.extract_tb(error.__traceback__):  # the innermost of theirs wins
            file = Path(frame.filename).absolute()
            if file.parent == path.absolute().parent:
                place = f"{path.with_name(file.name)}, line {frame.lineno}"
        raise ShowtellError(f"{place}: {doing} failed: {type(error).__name__}: {error}") from None


def load_class(source: str) -> type:
    """Runs the file. Only the user's settings and arguments may name one, never a model folder."""
    path, name = split_source(source)
    key = digest([str(path.absolute()), code_key(path)])
    with blaming(path, "running the file"):
        module = import_privately(path.absolute(), key)
    found = getattr(module, name, None)
    if not isinstance(found, type):
        defined = [
            other
            for other, value in vars(module).items()
            if getattr(value, "__module__", None) == module.__name__
        ]
        raise ShowtellError(f"{path}: it has no class {name}, only {some(defined) or 'imports'}.")
    return found
