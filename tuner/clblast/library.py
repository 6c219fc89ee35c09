"""Finds the CLBlast library, and calls its C API."""

import ctypes
import ctypes.util
import hashlib
import os
import struct
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyopencl as cl

from tuner.clblast.families import FAMILIES, PRECISION_CODES, Overrides
from tuner.definition.shape import dtype_of
from tuner.errors import InputError, TunerError

VARIABLE = "TUNER_CLBLAST"
# The values of the enums in clblast_c.h, one enum a line.
ROW_MAJOR, COLUMN_MAJOR = 101, 102
AS_IS, TRANSPOSED, CONJUGATED = 111, 112, 113
UPPER, LOWER = 121, 122
NON_UNIT = 131
LEFT, RIGHT = 141, 142
CROSS_CORRELATION, CONVOLUTION = 151, 152
_PREFIXES = {"fp16": "H", "fp32": "S", "fp64": "D", "complex64": "C", "complex128": "Z"}
_STATUSES = {
    -4: "out of device memory",
    -5: "out of resources",
    -11: "its kernels did not compile",
    -54: "the work-group is too large",
    -55: "the work-group is too large along one axis",
    -2041: "it knows no such kernel",
    -2044: "the device has no fp64",
    -2045: "the device has no fp16",
    -2046: "too much local memory",
    -2047: "it has other parameters",
}

# Each routine's arguments: e an enum, s a size, f a factor, r a real factor, b a buffer and offset.
_SIGNATURES = {
    **dict.fromkeys(("copy", "swap"), "sbsbs"),
    "scal": "sfbs",
    "axpy": "sfbsbs",
    "axpyBatched": "sfbssbsss",
    "had": "sfbsbsfbs",
    **dict.fromkeys(("dot", "dotc"), "sbbsbs"),
    **dict.fromkeys(("nrm2", "asum", "amax"), "sbbs"),
    "gemv": "eessfbsbsfbs",
    "gbmv": "eessssfbsbsfbs",
    "symv": "eesfbsbsfbs",
    "sbmv": "eessfbsbsfbs",
    "spmv": "eesfbbsfbs",
    **dict.fromkeys(("trmv", "trsv"), "eeeesbsbs"),
    "tbmv": "eeeessbsbs",
    "tpmv": "eeeesbbs",
    **dict.fromkeys(("ger", "gerc"), "essfbsbsbs"),
    "syr": "eesrbsbs",
    "spr": "eesrbsb",
    "syr2": "eesfbsbsbs",
    "spr2": "eesfbsbsb",
    "gemm": "eeesssfbsbsfbs",
    **dict.fromkeys(("gemmStridedBatched", "gemmBatched"), "eeesssfbssbssfbsss"),
    "syrk": "eeessfbsfbs",
    "herk": "eeessrbsrbs",
    **dict.fromkeys(("syr2k", "symm", "hemm"), "eeessfbsbsfbs"),
    "her2k": "eeessfbsbsrbs",
    **dict.fromkeys(("trmm", "trsm"), "eeeeessfbsbs"),
    "omatcopy": "eessfbsbs",
    "convgemm": f"e{'s' * 13}bbb",
    **dict.fromkeys(("im2col", "col2im"), f"e{'s' * 11}bb"),
}
_EMPTY: dict[str, Sequence[object]] = {"e": [np.int32(0)], "s": [0], "b": [None, 0]}
_EMPTY |= dict.fromkeys("fr", (0.0,))
_BUILD_FAILED = -11
_COMPLEX_FORMS = {"dot": "dotu", "ger": "geru", "symv": "hemv", "sbmv": "hbmv", "spmv": "hpmv"}
_COMPLEX_FORMS |= {"syr": "her", "spr": "hpr", "syr2": "her2", "spr2": "hpr2"}
_REAL_PARTS = {"complex64": "fp32", "complex128": "fp64"}
# CLBlast takes a half as its bits, and a complex number as a structure.
_FACTOR_TYPES: dict[str, Any] = {
    "fp16": ctypes.c_uint16,
    "fp32": ctypes.c_float,
    "fp64": ctypes.c_double,
}
_FACTOR_TYPES |= {
    name: type(name, (ctypes.Structure,), {"_fields_": [("parts", _FACTOR_TYPES[real] * 2)]})
    for name, real in _REAL_PARTS.items()
}

_DYNAMIC_SYMBOLS = 11  # ELF's SHT_DYNSYM
_GLOBAL = 1  # STB_GLOBAL
_UNIQUE = 10  # STB_GNU_UNIQUE
# By word size: where the header lists the sections; a section's type, start, size and entry
# size; where a symbol has its binding.
_LAYOUTS = {1: ("32xI10xHH", "4xI8xII12xI", 12), 2: ("40xQ10xHH", "4xI16xQQ16xQ", 4)}


class StatusError(TunerError):
    def __init__(self, function: str, status: int) -> None:
        cause = f" ({_STATUSES[status]})" if status in _STATUSES else ""
        super().__init__(f"{function} returned error: {status}{cause}")
        self.status = status


class Library:
    """One loaded CLBlast. Its overrides last as long as the process."""

    def __init__(self, path: Path) -> None:
        try:
            self._api = ctypes.CDLL(str(path))
            _ = self._api.CLBlastOverrideParameters, self._api.CLBlastSconvgemm
        except (OSError, AttributeError) as error:
            raise InputError(
                f"{path} is no shared library of CLBlast 1.5 or later ({error}); name its "
                "libclblast.so with --library"
            ) from error

    @classmethod
    def private_copy(cls, path: Path) -> "Library":
        """A copy with overrides of its own. It is needed because the C API cannot undo one."""
        cls(path)  # brings in what the library finds relative to its own folder
        try:
            content = without_unique_symbols(path.read_bytes())
        except ValueError as error:
            raise InputError(f"{path} cannot be copied: {error}; use another build") from error
        with tempfile.TemporaryDirectory(prefix="clblast-", ignore_cleanup_errors=True) as folder:
            copy = Path(folder) / path.name
            copy.write_bytes(content)
            return cls(copy)

    def override(self, device: cl.Device, precision: str, overrides: Overrides) -> None:
        for family, values in overrides.items():
            count = len(values)
            self._invoke(
                "CLBlastOverrideParameters",
                ctypes.c_void_p(device.int_ptr),
                FAMILIES[family].title.encode(),
                PRECISION_CODES[precision],
                ctypes.c_size_t(count),
                (ctypes.c_char_p * count)(*(name.encode() for name in values)),
                (ctypes.c_size_t * count)(*values.values()),
            )

    def call(
        self, routine: str, precision: str, queue: cl.CommandQueue, arguments: Sequence[object]
    ) -> cl.Event:
        """The event of the last kernel. Enums are `np.int32`; other whole numbers are sizes.

        A routine that takes lists is given one factor, and a stride after each leading dimension.
        """
        handle, event = ctypes.c_void_p(queue.int_ptr), ctypes.c_void_p()
        kinds = _SIGNATURES[routine].replace("b", "bo")
        converted = [
            _as_c(argument, _REAL_PARTS.get(precision, precision) if kind == "r" else precision)
            for kind, argument in zip(kinds, arguments, strict=True)
        ]
        if routine in ("axpyBatched", "gemmBatched"):
            converted = _as_lists(kinds, converted)
        name = _function_name(routine, precision)
        self._invoke(name, *converted, ctypes.byref(handle), ctypes.byref(event))
        return cl.Event.from_int_ptr(event.value or 0, retain=False)

    def compile(self, routine: str, precision: str, queue: cl.CommandQueue) -> None:
        """Launches nothing: a routine compiles its kernels before it refuses an empty problem."""
        empty = [argument for kind in _SIGNATURES[routine] for argument in _EMPTY[kind]]
        try:
            self.call(routine, precision, queue, empty)
        except StatusError as error:
            if error.status == _BUILD_FAILED:
                raise

    def forget_programs(self) -> None:
        self._invoke("CLBlastClearCache")

    def _invoke(self, function: str, *arguments: object) -> None:
        if status := getattr(self._api, function)(*arguments):
            raise StatusError(function, status)


def has_routine(routine: str, precision: str) -> bool:
    if precision in _REAL_PARTS:
        return routine != "convgemm"
    is_complex = routine in ("dotc", "gerc", "hemm", "herk", "her2k")
    return not is_complex and (precision != "fp16" or routine not in ("trsv", "trsm"))


def _function_name(routine: str, precision: str) -> str:
    prefix = _PREFIXES[precision]
    if precision in _REAL_PARTS and routine in ("nrm2", "asum"):
        prefix = _PREFIXES[_REAL_PARTS[precision]] + prefix.lower()
    routine = _COMPLEX_FORMS.get(routine, routine) if precision in _REAL_PARTS else routine
    return f"CLBlasti{prefix}amax" if routine == "amax" else f"CLBlast{prefix}{routine}"


def choose_library(path: Path) -> None:
    os.environ[VARIABLE] = str(path.absolute())
    Library(library_path())


def library_path(given: str | os.PathLike[str] | None = None) -> Path:
    named = given or os.environ.get(VARIABLE)
    path = Path(named).resolve() if named else _installed()
    if path is None:
        raise InputError(
            "CLBlast is not installed; install it (apt install libclblast1), or name its "
            "library with --library"
        )
    if not path.is_file():
        raise InputError(f"there is no file {path}; name CLBlast's libclblast.so with --library")
    return path


def library_hash(given: str | os.PathLike[str] | None = None) -> str:
    """Stands for the version, which the C API does not tell."""
    try:
        return _content_hash(library_path(given))
    except (InputError, OSError):
        return "absent"


@cache
def _content_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


@cache
def _installed() -> Path | None:
    """The file that the system's loader takes."""
    name = "libclblast.so.1" if sys.platform == "linux" else ctypes.util.find_library("clblast")
    if name is None or Path(name).is_absolute():
        return Path(name).resolve() if name else None
    with suppress(OSError, AttributeError):
        address = ctypes.cast(ctypes.CDLL(name).CLBlastClearCache, ctypes.c_void_p).value or 0
        for mapping in psutil.Process().memory_maps(grouped=False):
            start, end = (int(text, 16) for text in mapping.addr.split("-"))
            if start <= address < end:
                return Path(mapping.path)
    return None


def _as_lists(kinds: str, strided: Sequence[Any]) -> list[Any]:
    """A factor and an offset for each operand, in place of one factor, one offset and a stride."""
    count, listed = strided[-1].value, []
    for at, (kind, value) in enumerate(zip(kinds, strided, strict=True)):
        if kind == "f":
            value = (type(value) * count)(*[value] * count)
        elif kind == "o":
            offsets = (value.value + number * strided[at + 2].value for number in range(count))
            value = (ctypes.c_size_t * count)(*offsets)
        if at < 2 or kinds[at - 2] != "o":
            listed.append(value)
    return listed


def _as_c(argument: Any, precision: str) -> Any:
    if isinstance(argument, np.int32):
        return ctypes.c_int(int(argument))
    if isinstance(argument, int | np.integer):
        return ctypes.c_size_t(int(argument))
    if not isinstance(argument, float | complex | np.inexact):
        return ctypes.c_void_p(None if argument is None else argument.int_ptr)
    number = complex(argument) if precision in _REAL_PARTS else argument.real
    return _FACTOR_TYPES[precision].from_buffer_copy(np.array(number, dtype_of(precision)))


def without_unique_symbols(library: bytes) -> bytes:
    """GCC marks a template's static members unique, and the loader shares those between copies.

    CLBlast keeps its overrides in one.
    """
    if not library.startswith(b"\x7fELF"):
        return library
    header, section, binding = _LAYOUTS[library[4]]
    order, changed = "<" if library[5] == 1 else ">", bytearray(library)
    table, width, count = struct.unpack_from(order + header, library)
    if not count:
        raise ValueError("it has no section headers")
    for index in range(count):
        kind, start, size, step = struct.unpack_from(
            order + section, library, table + index * width
        )
        if kind == _DYNAMIC_SYMBOLS:
            for place in range(start + binding, start + size, step):
                if library[place] >> 4 == _UNIQUE:
                    changed[place] = _GLOBAL << 4 | library[place] & 0xF
    return bytes(changed)
