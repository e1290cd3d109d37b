"""The Python file that holds a user's network: what it consists of, and running it."""

import ast
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType

from showtell.errors import ShowtellError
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
        line, cause = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        raise ShowtellError(f"{path}, line {line}: not valid Python: {cause}.") from None


def code_files(path: Path) -> list[Path]:
    """The file, and the modules and packages beside it that it imports. None of them is run."""
    files = [path]
    for file in files:  # grows as imports are found
        for node in ast.walk(_parsed(file)):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            for top in filter(None, (name.partition(".")[0] for name in names)):
                beside = [*path.parent.glob(f"{top}.py"), *(path.parent / top).rglob("*.py")]
                files += sorted({*beside} - {*files})
    return files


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
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if Path(f.filename).absolute().parent == path.absolute().parent]
        place = (
            f"{path.with_name(Path(own[-1].filename).name)}, line {own[-1].lineno}" if own else path
        )
        raise ShowtellError(f"{place}: {doing} failed: {type(error).__name__}: {error}") from None


def load_class(source: str) -> type:
    """Runs the file. Only the user's settings and arguments may name one, never a model folder."""
    path, name = split_source(source)
    module = _run(path, path.absolute(), code_key(path))
    if not isinstance(found := getattr(module, name, None), type):
        own = [k for k, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__]
        raise ShowtellError(f"{path}: it has no class {name}, only {', '.join(own) or 'imports'}.")
    return found


@cache
def _run(path: Path, absolute: Path, key: str) -> ModuleType:
    module = sys.modules[f"_network_{key}"] = ModuleType(f"_network_{key}")
    module.__file__ = str(absolute)
    # Python would reuse the bytecode of a file that is edited within the same second.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    sys.path.append(str(absolute.parent))
    try:
        with blaming(path, "running the file"):
            exec(compile(_parsed(path), absolute, "exec"), vars(module))
    finally:
        sys.dont_write_bytecode = before
    return module
