"""Asks the compiler for the types of a kernel's parameters, and gives the saved bytes a meaning."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from tuner.devices.discovery import local_devices
from tuner.errors import first_error
from tuner.execution.programs import BuildError, build_program
from tuner.recording.launches import FLOATS, INTEGERS
from tuner.recording.logs import as_bytes
from tuner.recording.sources import UnrecordableError
from tuner.source.functions import outline_of

_TYPES = [f"{name}{n}" for name in (*INTEGERS, *FLOATS) for n in ("", 2, 3, 4, 8, 16)]
_EXTENSIONS = {"half": "cl_khr_fp16", "double": "cl_khr_fp64"}
_SPACES = {0x119B: "__global", 0x119C: "__local", 0x119D: "__constant"}
_ACCESS = {0x11A0: "__read_only", 0x11A1: "__write_only", 0x11A2: "__read_write"}
_CONST, _RESTRICT, _PIPE = 1, 2, 8
_PLAIN_IMAGES = (cl.mem_object_type.IMAGE2D, cl.mem_object_type.IMAGE3D)


class Declared(NamedTuple):
    name: str
    kind: str
    """As in a saved launch, where `v` still includes floats and samplers."""
    type: str
    """As another kernel can declare it."""
    element: str
    """The type that it holds or points to, with typedefs resolved."""


def signatures(
    source: str, options: Sequence[str], entries: Sequence[str], device_key: str
) -> dict[str, list[Declared]]:
    context = _context(device_key)
    source = outline_of(source, tuple(options)).without_other_kernels(entries)

    def built(text: str) -> cl.Program:
        flags = [*(each for each in options if each != "-Werror"), "-w", "-cl-kernel-arg-info"]
        return build_program(context, context.devices[0], text, flags)

    try:
        program = built(source)
        kernels = {entry: cl.Kernel(program, entry) for entry in entries}
        found = {n: [_declared(k, at) for at in range(k.num_args)] for n, k in kernels.items()}
        named = (each for own in found.values() for each in own if each.kind in "bv")
        unknown = sorted({each.element for each in named} - {*_TYPES, "void", "sampler_t"})
        aliases = [name for name in unknown if name.isidentifier()]
        meanings = _meanings(built(f"{source}\n\n{_probe(aliases)}"), aliases) if aliases else {}
    except BuildError as error:
        cause = first_error(error.log)
        raise UnrecordableError(f"its source does not build by itself: {cause}") from error
    except cl.Error as error:
        raise UnrecordableError(f"the driver does not name its parameters: {error}") from error
    return {
        entry: [each._replace(element=meanings.get(each.element, each.element)) for each in own]
        for entry, own in found.items()
    }


def typed_arguments(
    logged: Sequence[Mapping[str, Any]], signature: Sequence[Declared], data: Path
) -> list[dict[str, Any]]:
    if len(logged) != len(signature) or any(each.kind == "?" for each in signature):
        raise UnrecordableError("it takes a pipe or a queue")
    args = []
    for given, declared in zip(logged, signature, strict=True):
        arg: dict[str, Any] = declared._asdict()
        if declared.kind == "l":
            arg["size"] = given["size"]
        elif declared.kind == "v" and "modes" in given and declared.element not in _TYPES:
            arg |= {"kind": "s", "value": given["modes"]}
        elif declared.kind == "v":
            arg["value"] = list(as_bytes(given["bytes"]))
            arg["kind"] = "f" if declared.element.rstrip("0123456789") in FLOATS else "v"
        elif "before" in given:
            first = next(
                its.name
                for other, its in zip(logged, signature, strict=True)
                if other["bytes"] == given["bytes"] and its.kind == declared.kind
            )
            arg |= {"array": first, "before": given["before"], "after": given["after"]}
            arg["bytes"] = (data / given["before"]).stat().st_size
            arg |= _image_layout(given) if "format" in given else {}
        elif any(as_bytes(given["bytes"])):
            raise UnrecordableError(f"an extension made its argument {declared.name}")
        args.append(arg)
    return args


@cache
def _context(device_key: str) -> cl.Context:
    for device in local_devices():
        if device.description.key == device_key:
            return cl.Context([device.handle])
    raise UnrecordableError("it ran on a device that tune devices does not list")


def _declared(kernel: cl.Kernel, index: int) -> Declared:
    asked = ("NAME", "TYPE_NAME", "ADDRESS_QUALIFIER", "ACCESS_QUALIFIER", "TYPE_QUALIFIER")
    answers: list[Any] = [kernel.get_arg_info(index, getattr(cl.kernel_arg_info, n)) for n in asked]
    name, spelled, space, access, marks = answers
    element = re.sub(
        r"\b(const|volatile|__global|__local|__constant)\b|[*\[(].*", "", spelled
    ).strip()
    if marks & _PIPE or spelled == "queue_t":
        return Declared(name, "?", spelled, element)
    if access in _ACCESS:
        builtin = re.search(r"\bimage\dd\w*_t\b", spelled)  # a typedef has its own qualifier
        return Declared(name, "i", f"{_ACCESS[access]} {builtin[0]}" if builtin else spelled, "")
    if space not in _SPACES:
        return Declared(name, "v", spelled, element)
    is_local = _SPACES[space] == "__local"
    # A pointer to arrays passes as one to nothing, which converts to any other.
    target = spelled if re.fullmatch(r"[\w ]+\*", spelled) and "__" not in spelled else "void*"
    words = [_SPACES[space], "const" if marks & _CONST else "", target]
    words.append("restrict" if marks & _RESTRICT else "")
    return Declared(name, "l" if is_local else "b", " ".join(filter(None, words)), element)


def _probe(aliases: Sequence[str]) -> str:
    """A kernel that writes, for each name, the position of its meaning in _TYPES."""
    lines = ["__kernel void tuned_probe(__global int* tuned_found) {"]
    for number, builtin in enumerate(_TYPES):
        needed = _EXTENSIONS.get(builtin.rstrip("0123456789"))
        lines += (
            [f"#ifdef {needed}", f"#pragma OPENCL EXTENSION {needed} : enable"] if needed else []
        )
        lines += [
            f"if (__builtin_types_compatible_p({name}, {builtin})) tuned_found[{at}] = {number};"
            for at, name in enumerate(aliases)
        ]
        lines += ["#endif"] if needed else []
    return "\n".join((*lines, "}"))


def _meanings(program: cl.Program, aliases: Sequence[str]) -> dict[str, str]:
    kernel, found = cl.Kernel(program, "tuned_probe"), np.full(len(aliases), -1, np.int32)
    queue = cl.CommandQueue(kernel.context)
    buffer = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=found)
    kernel.set_arg(0, buffer)
    cl.enqueue_nd_range_kernel(queue, kernel, (1,), None)
    cl.enqueue_copy(queue, found, buffer)
    return {name: _TYPES[at] for name, at in zip(aliases, found.tolist(), strict=True) if at >= 0}


def _image_layout(given: Mapping[str, Any]) -> dict[str, list[int]]:
    *codes, kind = given["format"]
    has_depth = kind in (cl.mem_object_type.IMAGE3D, cl.mem_object_type.IMAGE2D_ARRAY)
    codes += [] if kind in _PLAIN_IMAGES else [kind]
    return {"region": given["region"][: 2 + has_depth], "format": codes}
