"""Importing a user's network apart from every other.

Two networks may each import a `layers.py` that lies beside them, and Python would give both the
first one's. So each network's files are loaded as a private package, in which `import layers` means
that package's `layers`. They are compiled from their source: Python trusts a .pyc by its source's
size and time, which an edit can leave as they were.
"""

import builtins
import importlib
import sys
from collections.abc import Mapping, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

PREFIX = "_showtell_network_"


def import_privately(path: Path, key: str) -> ModuleType:
    """Run a file. `key` must differ whenever its place or the content of its modules does."""
    package = f"{PREFIX}{key}"
    name = f"{package}.{path.stem.replace('.', '_')}"
    if name in sys.modules:
        return sys.modules[name]
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    importlib.invalidate_caches()  # of folders' listings
    package_spec = ModuleSpec(package, None)
    package_spec.submodule_search_locations = [str(path.parent)]
    sys.modules[package] = module_from_spec(package_spec)

    loader = _Loader(name, str(path))
    spec = spec_from_file_location(name, path, loader=loader)
    assert spec
    module = sys.modules[name] = module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


class _Finder(MetaPathFinder):
    """Finds a private package's modules as Python would, but gives them our loader."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(PREFIX) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


_FINDER = _Finder()


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        # Its `import` statements go to `_import`, also those that run later, inside functions.
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        super().exec_module(module)

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        package = self.name.partition(".")[0]
        top = name.partition(".")[0]
        if level or not _lies_beside(package, top):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{package}.{top}"]  # `import a.b` binds a


def _lies_beside(package: str, name: str) -> bool:
    """Whether a top-level name means a module in the network's folder."""
    if name in sys.stdlib_module_names or name in ("showtell", "torch"):
        return False
    folder = Path(sys.modules[package].__path__[0])
    if (folder / f"{name}.py").is_file() or (folder / name / "__init__.py").is_file():
        return True
    if not (folder / name).is_dir():
        return False
    # As in Python, a plain folder gives way to an installed package of its name.
    installed = find_spec(name)
    return not (installed and installed.origin)
