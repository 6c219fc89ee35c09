"""Makes the `cpu` extra's OpenCL runtime visible beside the system's drivers."""

import hashlib
import os
import site
import sys
from pathlib import Path

from tuner.errors import InputError
from tuner.files import write_atomically
from tuner.locations import cache_folder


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


def _installed(relative: str) -> Path | None:
    candidates = (Path(prefix) / relative for prefix in (sys.prefix, site.getuserbase()))
    return next((path for path in candidates if path.is_file()), None)


def _system_drivers() -> dict[str, bytes]:
    system = os.environ.get("OPENCL_VENDOR_PATH") or "/etc/OpenCL/vendors"  # as the loader does
    folders = (Path(system), Path(sys.prefix) / "etc/OpenCL/vendors")
    files = (path for folder in folders for path in folder.glob("*.icd"))
    drivers = {path.name: path.read_bytes() for path in files if os.access(path, os.R_OK)}
    return {name: text for name, text in drivers.items() if b"libintelocl" not in text}


def _fill(folder: Path, drivers: dict[str, bytes]) -> None:
    for name, text in drivers.items():
        if not (folder / name).is_file():
            write_atomically(folder / name, text)


def _temporary_folder() -> Path:
    import atexit
    import shutil
    import tempfile

    folder = tempfile.mkdtemp(prefix="opencl-vendors-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
