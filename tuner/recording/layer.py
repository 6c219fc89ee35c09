"""Builds the library in cpp/layer, and starts a program with it."""

import hashlib
import os
import re
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from tuner.devices.icd import users_environment
from tuner.errors import InputError, TunerError, first_error
from tuner.files import write_atomically
from tuner.locations import bundled, cache_folder

# Its own C++ library stays inside it, and it stays loaded for the driver's last callbacks.
_FLAGS = "-std=c++17 -O2 -shared -fPIC -pthread -static-libstdc++ -Wl,-z,nodelete"
_OWN_VARIABLES = ("TUNER_RECORD", "TUNER_LOG")


def layer_library() -> Path:
    """It is built on first use, and again when its sources change."""
    if sys.platform != "linux":
        raise InputError("tune record and tune apply work only on Linux")
    folder = bundled("cpp")
    files = sorted(file for part in ("layer", "include") for file in (folder / part).rglob("*.*"))
    digest = hashlib.sha256(b"\0".join([_FLAGS.encode(), *map(Path.read_bytes, files)])).hexdigest()
    library = cache_folder().resolve() / "layer" / f"libtuned-layer-{digest[:16]}.so"
    if not library.is_file():
        _build(folder, library)
    return library


def _build(folder: Path, library: Path) -> None:
    # These are imported here, since every run under `tune apply` waits for the imports above.
    import shlex
    import shutil
    import subprocess
    import tempfile

    compiler = shlex.split(os.environ.get("CXX") or "c++")
    needs = "install a C++17 compiler, opencl-c-headers and libsqlite3-dev"
    if not shutil.which(compiler[0]):
        raise InputError(f"building the layer needs {compiler[0]}; {needs}")
    with tempfile.TemporaryDirectory() as scratch:
        output, source = Path(scratch, "layer.so"), folder / "layer"
        command = [*compiler, *_FLAGS.split(), "-I", folder / "include", source / "main.cpp"]
        command += ["-Xlinker", f"--version-script={source / 'exports.map'}", "-ldl", "-o", output]
        done = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            raise TunerError(f"cannot build the layer: {first_error(done.stderr)}; {needs}")
        write_atomically(library, output.read_bytes())


def recording_settings(kernels: Sequence[str], most_bytes: int) -> dict[str, str]:
    settings = {"TUNER_RECORD_BYTES": str(most_bytes)}
    return settings | ({"TUNER_RECORD_KERNELS": f",{','.join(kernels)},"} if kernels else {})


def run_logging(command: Sequence[str], folder: Path, settings: Mapping[str, str]) -> int:
    """Its exit code, or minus the signal that ended it."""
    import subprocess

    environment = _environment({"TUNER_LOG": str(folder.resolve()), **settings})
    with _starting(command):
        program = subprocess.Popen(command, env=environment, close_fds=False)
    with program:
        # A terminal sends its signals to the program too, and the others are passed on.
        handlers = dict.fromkeys((signal.SIGINT, signal.SIGQUIT), lambda number, frame: None)
        for passed in (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
            handlers[passed] = lambda number, frame: program.send_signal(number)
        before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
        try:
            return program.wait()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def become_applying(command: Sequence[str], settings: Mapping[str, str]) -> NoReturn:
    """The program takes this process over, so its signals and its exit code are its own."""
    environment = _environment(settings)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    with _starting(command):
        os.execvpe(command[0], list(command), environment)


@contextmanager
def _starting(command: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot run {command[0]!r} ({error.strerror}); check its path, that it is executable, "
            "and that a script starts with #!"
        ) from error


def _environment(settings: Mapping[str, str]) -> dict[str, str]:
    library, given = str(layer_library()), users_environment()
    environment = {n: v for n, v in given.items() if not n.startswith(_OWN_VARIABLES)}
    if ":" in library:
        raise InputError(f"loaders cannot read the path {library}; set TUNER_CACHE to another")
    # Not every loader has layers. LD_PRELOAD cannot hold a path with a space.
    variables = ["OPENCL_LAYERS"] if re.search(r"\s", library) else ["OPENCL_LAYERS", "LD_PRELOAD"]
    for name in variables:
        environment[name] = ":".join(filter(None, (given.get(name), library)))
    # A program built with AddressSanitizer refuses to start behind a preloaded library.
    environment["ASAN_OPTIONS"] = f"verify_asan_link_order=0:{given.get('ASAN_OPTIONS', '')}"
    return environment | dict(settings)
