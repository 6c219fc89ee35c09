"""Finds kernel definitions: bundled and registered ones by name, and users' files by path."""

import importlib
import pkgutil
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from weakref import WeakKeyDictionary

from tuner.definition.kernel import Kernel
from tuner.errors import InputError, unknown
from tuner.locations import PACKAGE, bundled, trusted_files_path

_PACKAGE = "_tuner_search_spaces"
_import_lock = threading.RLock()
_files: WeakKeyDictionary[Kernel, Path] = WeakKeyDictionary()


def find_kernel(name: str | Kernel) -> Kernel:
    """Runs and trusts a named file, so `name` must come from the user and not from stored data."""
    if isinstance(name, Kernel):
        return name
    if not name.endswith(".py"):
        return installed_kernel(name)
    kernel = kernel_in(Path(name))
    if (location := location_of(kernel)) not in trusted_files() and location.isprintable():
        with suppress(OSError):  # with a read-only home, only the default database names files
            trusted_files_path().parent.mkdir(parents=True, exist_ok=True)
            with trusted_files_path().open("a", encoding="utf-8") as file:
                file.write(f"{location}\n")
    return kernel


def trusted_files() -> list[str]:
    """The definition files that this user has named on this machine."""
    try:
        return trusted_files_path().read_text("utf-8", errors="replace").splitlines()
    except OSError:
        return []


def kernel_in(file: Path) -> Kernel:
    from tuner.definition.loading import load_file

    path = file.resolve()
    _files[loaded := load_file(path)] = path
    return loaded


def installed_kernel(name: str) -> Kernel:
    """A built-in family, or one that a package registers. No name makes it run a file."""
    kernel = builtin_kernel(name.lower()) or registered_kernel(name)
    if kernel is None:
        known = library_kernels() if name.lower().startswith(libraries()) else builtin_kernels()
        choices = unknown("kernel", name, [each.name for each in known])
        raise InputError(f"{choices}; a kernel of your own needs a definition file here (tune new)")
    return kernel


def location_of(kernel: Kernel) -> str:
    """The file that a user's kernel was loaded from, if it was."""
    return str(_files.get(kernel, ""))


@cache
def builtin_kernel(name: str) -> Kernel | None:
    """A family is a module of `search_spaces` that has a `KERNEL`; the others are shared parts."""
    folder, _, module = name.rpartition(":")
    if (
        (folder and folder not in libraries())
        or name[:1] == ":"
        or module not in _module_names(folder)
    ):
        return None
    with _import_lock:
        if _PACKAGE not in sys.modules:
            sys.modules[_PACKAGE] = package = ModuleType(_PACKAGE)
            package.__path__ = [str(bundled("search_spaces"))]
    imported = importlib.import_module(f"{_PACKAGE}.{name.replace(':', '.')}")
    kernel: Kernel | None = getattr(imported, "KERNEL", None)
    return kernel


def registered_kernel(name: str) -> Kernel | None:
    """One that a package offers by entry point."""
    from tuner.definition.loading import load_entry_point

    return load_entry_point(name)


def builtin_kernels() -> list[Kernel]:
    """The bundled families, then those that installed packages add to them."""
    from tuner.definition.loading import entry_points

    kernels = [kernel for name in _module_names() if (kernel := builtin_kernel(name))]
    for name in sorted(entry_points()):
        with suppress(InputError):  # a broken package is reported when its kernel is named
            if not builtin_kernel(name.lower()) and (kernel := registered_kernel(name)):
                kernels.append(kernel)
    return kernels


@cache
def libraries() -> tuple[str, ...]:
    """Each has a folder of its name in `search_spaces`, and a package that calls it."""
    return tuple(name for name in _module_names() if (PACKAGE / name / "worker.py").is_file())


def is_library_kernel(name: str) -> bool:
    return ":" in name and name.lower().partition(":")[0] in libraries()


def library_kernels(*only: str) -> list[Kernel]:
    """Those inside installed libraries, which run only where they are named."""
    names = (f"{each}:{name}" for each in only or libraries() for name in _module_names(each))
    return [kernel for name in names if (kernel := builtin_kernel(name))]


@cache
def _module_names(folder: str = "") -> list[str]:
    modules = pkgutil.iter_modules([str(bundled("search_spaces") / folder)])
    return sorted(module.name for module in modules)
