"""Finds kernel definitions: the bundled families by name, and users' files by path."""

import importlib
import importlib.util
import pkgutil
import sys
import threading
import traceback
from functools import cache
from pathlib import Path
from types import ModuleType
from weakref import WeakKeyDictionary

from tuner.definition.kernel import Kernel
from tuner.definition.sources import text_hash
from tuner.errors import InputError, TunerError, unknown
from tuner.locations import bundled

_PACKAGE = "_tuner_search_spaces"
_import_lock = threading.RLock()
_files: WeakKeyDictionary[Kernel, Path] = WeakKeyDictionary()


def find_kernel(name: str | Kernel) -> Kernel:
    if isinstance(name, Kernel):
        return name
    if name.endswith(".py"):
        return _load_file(Path(name).resolve())
    kernel = builtin_kernel(name.lower())
    if kernel is None:
        raise unknown("kernel", name, [each.name for each in builtin_kernels()])
    return kernel


def location_of(kernel: Kernel) -> str:
    """The file that a user's kernel was loaded from, if it was."""
    return str(_files.get(kernel, ""))


@cache
def builtin_kernel(name: str) -> Kernel | None:
    """A family is a module of `search_spaces` that has a `KERNEL`; the others are shared parts."""
    if name not in _module_names():
        return None
    with _import_lock:
        if _PACKAGE not in sys.modules:
            _import_file(_PACKAGE, bundled("search_spaces") / "__init__.py")
    kernel: Kernel | None = getattr(importlib.import_module(f"{_PACKAGE}.{name}"), "KERNEL", None)
    return kernel


def builtin_kernels() -> list[Kernel]:
    return [kernel for name in _module_names() if (kernel := builtin_kernel(name))]


@cache
def _module_names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules([str(bundled("search_spaces"))]))


def _load_file(path: Path) -> Kernel:
    if not path.is_file():
        raise InputError(f"there is no file {path}; check the path")
    try:
        module = _import_file(f"_tuner_definition_{text_hash(str(path))}", path)
    except TunerError:
        raise
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        where = f"{path}, line {frames[-1].lineno}" if frames else path
        raise InputError(f"{where}: {type(error).__name__}: {error}; correct the file") from error
    kernel = getattr(module, "KERNEL", None)
    if not isinstance(kernel, Kernel):
        raise InputError(f"{path} defines no kernel; add KERNEL = tuner.definition.Kernel(...)")
    _files[kernel] = path
    return kernel


def _import_file(name: str, path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
