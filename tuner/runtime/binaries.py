"""Keeps compiled programs on disk, so that each compiles once on a machine.

A file is a checksum and a binary, written in one step. The cache is only ever a short cut: what
cannot be read, trusted or written is compiled instead. cpp/include/tuned/cache.hpp shares it.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import pyopencl as cl

from tuner.devices.discovery import describe
from tuner.errors import InputError
from tuner.execution.programs import BuildError, build_program, load_program, program_binary
from tuner.files import read_bytes, write_atomically
from tuner.locations import cache_folder

MAX_BYTES = 256 << 20
_CHECKSUM_BYTES = 64


def cached_program(
    context: cl.Context, device: cl.Device, source: str, options: tuple[str, ...]
) -> cl.Program:
    if any(option.startswith("-I") for option in options):  # headers that the key cannot see
        return build_program(context, device, source, options)
    if binary := _read(_path(device, source, options)):
        with suppress(BuildError):
            return load_program(context, device, binary, options)
    program = build_program(context, device, source, options)
    store_binary(device, source, options, program_binary(program, device))
    return program


def store_binary(device: cl.Device, source: str, options: tuple[str, ...], binary: bytes) -> None:
    path = _path(device, source, options)
    with suppress(InputError, OSError):
        write_atomically(path, _checksum(path, binary) + binary)
        _trim(path.parent)


def _path(device: cl.Device, source: str, options: tuple[str, ...]) -> Path:
    described = describe(device)
    versions = described.driver, device.version, device.platform.version
    key = "\n".join((described.key, *versions, " ".join(options), source))
    return cache_folder() / "binaries" / hashlib.sha256(key.encode()).hexdigest()


def _read(path: Path) -> bytes | None:
    try:
        data = read_bytes(path, MAX_BYTES)
    except InputError:
        return None
    binary = data[_CHECKSUM_BYTES:]
    if data[:_CHECKSUM_BYTES] != _checksum(path, binary):
        return None
    with suppress(OSError):
        os.utime(path)  # marks it as used
    return binary


def _checksum(path: Path, binary: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + binary).hexdigest().encode()


def _trim(folder: Path) -> None:
    """Removes the least recently used; other processes may be doing the same."""
    files = []
    for path in folder.iterdir():
        with suppress(OSError):
            status = path.stat()
            files.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > MAX_BYTES:
            with suppress(OSError):
                path.unlink()
