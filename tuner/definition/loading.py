"""Loads the definitions that are not ours: users' files, and packages' entry points."""

import sys
import threading
from functools import cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from tuner.definition.kernel import Kernel
from tuner.definition.user_errors import guarded, user_error
from tuner.errors import InputError
from tuner.source.hashes import text_hash

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINTS = "opencl_tuner.kernels"
_lock = threading.RLock()
_folders: list[str] = []


def load_file(path: Path) -> Kernel:
    if not path.is_file():
        raise InputError(f"there is no file {path}; check the path, or write one with tune new")
    try:
        with _lock:
            module = _run_file(path)
    except (Exception, SystemExit) as error:
        raise user_error(error, str(path)) from error
    kernel = getattr(module, "KERNEL", None)
    if not isinstance(kernel, Kernel):
        raise InputError(f"{path} defines no kernel; add KERNEL = tuner.definition.Kernel(...)")
    return guarded(kernel, str(path))


@cache
def entry_points() -> dict[str, "EntryPoint"]:
    from importlib import metadata  # slow to import, and it reads every installed package

    return {each.name: each for each in metadata.entry_points(group=ENTRY_POINTS)}


@cache
def load_entry_point(name: str) -> Kernel | None:
    """An entry point names a `Kernel`, or a module with a `KERNEL`."""
    if (point := entry_points().get(name)) is None:
        return None
    origin = f"the entry point {name} = {point.value}"
    try:
        found = point.load()
    except Exception as error:
        raise user_error(error, origin) from error
    kernel = getattr(found, "KERNEL", found)
    if not isinstance(kernel, Kernel) or kernel.name != name:
        raise InputError(f"{origin} is no Kernel named {name}; correct the package")
    return guarded(kernel, origin)


def _run_file(path: Path) -> ModuleType:
    _search_first(str(path.parent))
    name, before = f"_tuner_definition_{text_hash(str(path))}", set(sys.modules)
    spec = ModuleSpec(name, SourceFileLoader(name, str(path)))
    sys.modules[name] = module = module_from_spec(spec)
    module.__file__ = str(path)
    # Cached bytecode would hide an edit that was made within the same second.
    wrote, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        sys.dont_write_bytecode = wrote
        _forget_siblings(set(sys.modules) - before - {name}, path.parent)
    return module


def _search_first(folder: str) -> None:
    """Puts it before other definitions' folders on sys.path, but after installed libraries."""
    sys.path[:] = [each for each in sys.path if each not in _folders]
    _folders[:] = [each for each in dict.fromkeys([folder, *_folders]) if each not in sys.path]
    sys.path += _folders
    sys.path_importer_cache.pop(folder, None)


def _forget_siblings(imported: set[str], folder: Path) -> None:
    """The next load then sees their edits, and another folder's modules of the same names."""
    siblings = set()
    for name in imported:
        file = getattr(sys.modules[name], "__file__", None)
        if file and Path(file) in (folder / f"{name}.py", folder / name / "__init__.py"):
            siblings.add(name)
    for name in imported:
        if name.partition(".")[0] in siblings:
            del sys.modules[name]
