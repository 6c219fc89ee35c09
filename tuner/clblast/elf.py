"""Lets a copy of a shared library keep its own static data."""

import struct

_DYNAMIC_SYMBOLS = 11
_GLOBAL, _UNIQUE = 1, 10
# By word size: where the header lists the sections; a section's type, start, size and entry
# size; where a symbol has its binding.
_LAYOUTS = {1: ("32xI10xHH", "4xI8xII12xI", 12), 2: ("40xQ10xHH", "4xI16xQQ16xQ", 4)}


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
