"""Matches arguments with the parameters that a kernel's signature declares."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tuner.definition.arguments import array_of
from tuner.definition.plan import Buffer, Plan, Step
from tuner.errors import InputError
from tuner.source.macros import NAME, all_macros, code_of
from tuner.source.signature import declarations

_QUALIFIERS = re.compile(r"\b_*(const|restrict|volatile|global|constant|private|unsigned)\b")
_TYPES = {
    **{"float": "float32", "double": "float64", "int": "int32", "uint": "uint32"},
    **{"long": "int64", "ulong": "uint64"},
}


def check_types(source: str, entry: str, args: Sequence[tuple[int, Any]]) -> None:
    """Refuses what OpenCL would accept and the kernel would misread. `args` has their indices."""
    declared, macros = declarations(source, entry), dict(all_macros(code_of(source)))
    if len(declared) != len(args):
        return
    for text, (index, arg) in zip(declared, args, strict=True):
        kind, name = _type_and_name(text)
        element, array = kind.removesuffix("*"), array_of(arg)
        if element not in _TYPES or element in macros or (array is None) == kind.endswith("*"):
            continue
        if not isinstance(given := arg if array is None else array, np.ndarray | np.number):
            continue
        wanted, dtype = np.dtype(_TYPES[element]), given.dtype
        said = f"args[{index}] is {dtype}, and {entry} declares {name} as {kind}; pass {wanted}"
        if array is None and (dtype.kind == "f") != (wanted.kind == "f") and dtype.kind != "c":
            raise InputError(said)
        if array is not None and dtype.itemsize != wanted.itemsize and dtype.kind == wanted.kind:
            if dtype.kind == "f" and dtype.itemsize > 2:
                raise InputError(said)
            if dtype.itemsize == 8:  # a kernel may mean to read the halves
                warnings.warn(f"{said}, unless it is meant to read halves", stacklevel=1)


def with_arrays_of(old: Plan, today: Plan) -> Plan:
    """An earlier version's plan, on today's arrays of the same declared names.

    It raises InputError if one of them now has another type.
    """
    arrays = {name: found for step in today.steps for name, found in _arrays(step).items()}
    renamed = {}
    for name, (kind, buffer) in (each for step in old.steps for each in _arrays(step).items()):
        kinds = {kind, arrays.get(name, (kind,))[0]}  # a vector or a macro may be the same data
        if len(kinds) > 1 and all(each.removesuffix("*") in _TYPES for each in kinds):
            raise InputError(f"{name} was {kind}, and is now {arrays[name][0]}")
        renamed[buffer] = arrays[name][1] if name in arrays else buffer
    moved = {before: after for before, after in renamed.items() if before != after}
    if not moved:
        return old
    return old.with_steps(
        [
            replace(step, args=[moved.get(a, a) if isinstance(a, Buffer) else a for a in step.args])
            for step in old.steps
        ]
    )


def _arrays(step: Step) -> dict[str, tuple[str, Buffer]]:
    """By declared name, the type and the buffer of those that are named by their place."""
    declared = list(map(_type_and_name, declarations(step.source, step.entry)))
    pairs = zip(declared, step.args, strict=True) if len(declared) == len(step.args) else ()
    return {
        name: (kind, arg)
        for (kind, name), arg in pairs
        if isinstance(arg, Buffer) and re.fullmatch(r"arg[0-9]+", arg.name)
    }


def _type_and_name(declaration: str) -> tuple[str, str]:
    *kind, name = NAME.findall(_QUALIFIERS.sub("", declaration)) or [""]
    return " ".join(kind) + ("*" if re.search(r"[*\[]", declaration) else ""), name
