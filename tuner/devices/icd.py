"""The process's OpenCL drivers: adds the `cpu` extra's, and notices a fork once one is loaded."""

import hashlib
import os
import site
import sys
from contextlib import suppress
from pathlib import Path

from tuner.errors import InputError, TunerError
from tuner.files import write_atomically
from tuner.locations import cache_folder

_SYSTEM_FOLDER = "/etc/OpenCL/vendors"
_is_forked = False
_added: list[str] = []


def watch_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)


def refuse_forked() -> None:
    """A driver's threads do not survive a fork, so the child would wait for them for ever."""
    if _is_forked:
        raise TunerError(
            "OpenCL cannot run in a process that was forked after OpenCL had started; start it "
            'with multiprocessing.get_context("spawn"), or fork before the first OpenCL call'
        )


def _after_fork() -> None:
    global _is_forked
    if "pyopencl" in sys.modules:
        import ctypes

        folder = Path(os.environ.get("OCL_ICD_VENDORS") or _SYSTEM_FOLDER)
        for file in folder.glob("*.icd"):
            with suppress(OSError, ValueError):
                name = file.read_text().strip()
                _is_forked |= bool(name and ctypes.CDLL(name, os.RTLD_NOLOAD | os.RTLD_LAZY))


def register_cpu_runtime() -> None:
    """Must run before the process's first platform query: loaders read their drivers once."""
    if sys.platform == "win32":
        library = _installed("Library/bin/intelocl64.dll")
        if library:
            os.environ.setdefault("OCL_ICD_FILENAMES", str(library))
        return
    library = _installed("lib/libintelocl.so")
    if library is None or os.environ.get("OCL_ICD_VENDORS"):
        return
    # The wheel's own .icd file holds a placeholder, and Debian's loader ignores
    # OCL_ICD_FILENAMES, so the only way in is a vendor folder that lists every driver.
    drivers = _system_drivers() | {"intel-cpu-wheel.icd": f"{library}\n".encode()}
    digest = hashlib.sha256(repr(sorted(drivers.items())).encode()).hexdigest()[:16]
    folder = cache_folder() / "vendors" / digest
    try:
        _fill(folder, drivers)
    except (InputError, OSError):
        folder = _temporary_folder()
        _fill(folder, drivers)
    os.environ["OCL_ICD_VENDORS"] = f"{folder}{os.sep}"
    _added.append("OCL_ICD_VENDORS")


def users_environment() -> dict[str, str]:
    """Without the tuner's additions, so that a user's program sees its usual devices."""
    return {name: value for name, value in os.environ.items() if name not in _added}


def _installed(relative: str) -> Path | None:
    candidates = (Path(prefix) / relative for prefix in (sys.prefix, site.getuserbase()))
    return next((path for path in candidates if path.is_file()), None)


def _system_drivers() -> dict[str, bytes]:
    system = os.environ.get("OPENCL_VENDOR_PATH") or _SYSTEM_FOLDER  # as the loader does
    folders = (Path(system), Path(sys.prefix) / "etc/OpenCL/vendors")
    files = (path for folder in folders for path in folder.glob("*.icd"))
    drivers = {path.name: path.read_bytes() for path in files if os.access(path, os.R_OK)}
    return {name: text for name, text in drivers.items() if b"libintelocl" not in text}


def _fill(folder: Path, drivers: dict[str, bytes]) -> None:
    for name, text in drivers.items():
        if not (folder / name).is_file() or (folder / name).read_bytes() != text:
            write_atomically(folder / name, text)
    for stray in folder.glob("*.icd"):
        if stray.name not in drivers:
            stray.unlink(missing_ok=True)


def _temporary_folder() -> Path:
    import atexit
    import shutil
    import tempfile

    folder = tempfile.mkdtemp(prefix="opencl-vendors-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
