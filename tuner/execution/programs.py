"""Compiles OpenCL programs, from source or from a binary."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyopencl as cl

from tuner.errors import TunerError, first_error

_warnings_lock = threading.RLock()


class BuildError(TunerError):
    """The compiler refused a program. The message is its first error; `log` is all of it."""

    def __init__(self, log: str) -> None:
        super().__init__(first_error(log))
        self.log = log


def build_program(
    context: cl.Context, device: cl.Device, source: str, options: Sequence[str]
) -> cl.Program:
    return _build(cl.Program(context, source), device, options)


def load_program(
    context: cl.Context, device: cl.Device, binary: bytes, options: Sequence[str]
) -> cl.Program:
    """The binary must be whole: a corrupt one can crash the driver."""
    try:
        return _build(cl.Program(context, [device], [binary]), device, options)
    except cl.Error as error:
        raise BuildError(str(error)) from error


def program_binary(program: cl.Program, device: cl.Device) -> bytes:
    return bytes(program.binaries[list(program.devices).index(device)])


def _build(program: cl.Program, device: cl.Device, options: Sequence[str]) -> cl.Program:
    with _quietly():
        # Touching the handle first bypasses pyopencl's disk cache, which has no checksum.
        _ = program.int_ptr
        try:
            program.build(list(options), [device])
        except cl.Error as error:
            log = program.get_build_info(device, cl.program_build_info.LOG)  # type: ignore[no-untyped-call]
            raise BuildError(log.strip() or str(error)) from error
    return program


@contextmanager
def _quietly() -> Iterator[None]:
    with _warnings_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
