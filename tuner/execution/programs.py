"""Compiles OpenCL programs, from source or from a binary."""

import os
import re
import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress

import pyopencl as cl

from tuner.definition.plan import ptx_target
from tuner.errors import TunerError, all_errors

_FORCED_OPTIONS = "PYOPENCL_BUILD_OPTIONS"
_EDIT_MARK = b"//edit "
_build_lock = threading.RLock()


class BuildError(TunerError):
    """The compiler refused a program. The message has its errors; `log` has all that it said."""

    def __init__(self, log: str) -> None:
        super().__init__(all_errors(log))
        self.log = log


def build_program(
    context: cl.Context, device: cl.Device, source: str, options: Sequence[str]
) -> cl.Program:
    """With a `ptx_target`, it compiles the source, edits the resulting PTX and loads that."""
    if (target := ptx_target(options)) is None:
        return _build(cl.Program(context, source), device, options)
    draft = _build(cl.Program(context, source), device, [*options, "-DPTX_EDITED=1"])
    return load_program(context, device, edit_ptx(program_binary(draft, device), target), options)


def edit_ptx(ptx: bytes, target: str) -> bytes:
    """OpenCL's compiler cannot target all of an NVIDIA chip. This changes the target, and frees the
    instructions that a source has marked as comments. cpp/include/tuned/resources.hpp does too."""
    ptx, count = re.subn(rb"(?<=\n\.target )\w+", lambda _: target.encode(), ptx, count=1)
    if not count:
        raise BuildError("error: PTX_TARGET needs a driver whose binaries are PTX")
    return ptx.replace(_EDIT_MARK, b"")


def load_program(
    context: cl.Context, device: cl.Device, binary: bytes, options: Sequence[str]
) -> cl.Program:
    """The binary must be whole: a corrupt one can crash the driver."""
    try:
        return _build(cl.Program(context, [device], [binary]), device, options)
    except cl.Error as error:
        raise BuildError(str(error)) from error


def load_or_build(
    context: cl.Context, device: cl.Device, binary: bytes, source: str, options: Sequence[str]
) -> cl.Program:
    """Some drivers give no binary, or refuse their own."""
    if binary:
        with suppress(BuildError):
            return load_program(context, device, binary, options)
    return build_program(context, device, source, options)


def program_binary(program: cl.Program, device: cl.Device) -> bytes:
    """Empty where the driver gives none."""
    try:
        return bytes(program.binaries[list(program.devices).index(device)])
    except cl.Error:
        return b""


def _build(program: cl.Program, device: cl.Device, options: Sequence[str]) -> cl.Program:
    with _build_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Touching the handle first bypasses pyopencl's disk cache, which has no checksum.
        _ = program.int_ptr
        forced = os.environ.pop(_FORCED_OPTIONS, None)  # what runs must be what was verified
        try:
            program.build(list(options), [device])
        except cl.Error as error:
            log = program.get_build_info(device, cl.program_build_info.LOG)  # type: ignore[no-untyped-call]
            raise BuildError(log.strip() or str(error)) from error
        finally:
            if forced is not None:
                os.environ[_FORCED_OPTIONS] = forced
    return program
