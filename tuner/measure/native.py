"""Builds the native worker with CMake."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tuner.errors import InputError, TunerError
from tuner.files import write_atomically
from tuner.locations import bundled


def build_worker(output: Path, toolchain: Path | None, settings: Sequence[str] = ()) -> Path:
    """Where the program now is. `output` may be a folder; `settings` are CMake's NAME=VALUE."""
    if not shutil.which("cmake"):
        raise InputError("building the worker needs CMake; install it, as with: pip install cmake")
    if toolchain is not None and not toolchain.is_file():
        raise InputError(f"cannot read the toolchain file {toolchain}; check the path")
    if unreadable := [setting for setting in settings if "=" not in setting]:
        raise InputError(f"cannot read -D {unreadable[0]!r}; write it as -D ANDROID_ABI=arm64-v8a")
    defines = ["-DCMAKE_BUILD_TYPE=MinSizeRel", *(f"-D{setting}" for setting in settings)]
    defines += [f"-DCMAKE_TOOLCHAIN_FILE={toolchain.resolve()}"] if toolchain else []
    with tempfile.TemporaryDirectory() as folder:
        _cmake("-S", str(bundled("cpp") / "worker"), "-B", folder, *defines)
        _cmake("--build", folder, "--config", "MinSizeRel")
        program = next(
            path for name in ("tune-worker", "tune-worker.exe") for path in Path(folder).rglob(name)
        )
        output = output / program.name if output.is_dir() else output
        write_atomically(output, program.read_bytes())
        if output.is_file():
            shutil.copymode(program, output)
    return output


def _cmake(*words: str) -> None:
    done = subprocess.run(["cmake", *words], capture_output=True, text=True, errors="replace")
    if done.returncode:
        lines = (done.stderr or done.stdout).splitlines()
        first = next((at for at, line in enumerate(lines) if "error" in line.lower()), 0)
        cause = " ".join(" ".join(lines[first:]).split())[:300]
        raise TunerError(f"cannot build the worker: {cause}; check the compiler and its C++17")
