"""Options that several commands share, and the readers of their values."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli import completion
from tuner.errors import InputError

if TYPE_CHECKING:
    from tuner.definition.kernel import Kernel
    from tuner.definition.shape import Shape
    from tuner.formats.tables.shapes import ShapeEntry

KernelArgument = Annotated[
    str,
    typer.Argument(
        metavar="KERNEL",
        help="A name from `tune kernels`, or a FILE.py.",
        autocompletion=completion.kernels,
    ),
]
KernelFilter = Annotated[
    str | None,
    typer.Argument(
        metavar="KERNEL", help="Only this kernel's.", autocompletion=completion.kernels_or_stored
    ),
]
DeviceFilter = Annotated[
    str | None,
    typer.Option(
        "--device", "-d", metavar="DEVICE", help="Only this device's: an index, or part of a name."
    ),
]
DbOption = Annotated[
    Path | None,
    typer.Option(
        "--db", metavar="FILE", help="The database; else TUNER_DB, else your data folder."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
DeviceOption = Annotated[
    str | None,
    typer.Option(
        "--device",
        "-d",
        metavar="DEVICE",
        help="An index from `tune devices`, or part of a name; else TUNER_DEVICE, else 0.",
    ),
]
ClusterOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Tune the devices of this Dask scheduler's workers."),
]
ShapeOption = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="FIELDS", help="As n=1,c=64; may be repeated."),
]
ShapesOption = Annotated[
    Path | None, typer.Option("--shapes", metavar="FILE", help="A CSV file with one shape a row.")
]
PortableOption = Annotated[
    bool, typer.Option("--portable", help="Leave out one vendor's instructions and extensions.")
]
MaxErrorOption = Annotated[
    float | None,
    typer.Option(metavar="ERROR", help="A limit on the error, tighter than the precision's."),
]
CacheOption = Annotated[
    str | None,
    typer.Option(
        metavar="STATE",
        help="cold times each run with its data out of the caches; warm does not.",
        autocompletion=lambda: ("warm", "cold"),
    ),
]
ObjectiveOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="time, energy, edp (energy times time), or one of the kernel's metrics.",
        autocompletion=lambda: ("time", "energy", "edp"),
    ),
]
PrecisionOption = Annotated[
    str | None,
    typer.Option(
        "--precision",
        metavar="NAME",
        help="`tune kernels` lists each kernel's.",
        autocompletion=completion.precisions,
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PARAM=V,V", help="Allow only these values; may be repeated."),
]
SamplerOption = Annotated[
    str | None,
    typer.Option(
        "--sampler",
        metavar="NAME",
        help=f"One of {', '.join(completion.SAMPLERS)}.",
        autocompletion=lambda: completion.SAMPLERS,
    ),
]
PrintfOption = Annotated[
    bool, typer.Option("--printf", help="Show what each candidate prints in its checked run.")
]
SeedOption = Annotated[
    int, typer.Option("--seed", metavar="N", min=0, help="Seeds the search and the data.")
]
TimeoutOption = Annotated[
    str,
    typer.Option("--timeout", metavar="TIME", help="For one run; a build gets twice that, or 10s."),
]

_UNIT_SECONDS = {"ms": 1e-3, "": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}

LibraryOption = Annotated[
    Path | None,
    typer.Option(
        "--library", metavar="FILE", help="A libclblast; else TUNER_CLBLAST, else the system's."
    ),
]


def read_seconds(text: str, option: str) -> float:
    match = re.fullmatch(r"([0-9]{0,9}\.?[0-9]{1,9}) *([a-z]*)", text.strip().lower())
    if match is None or match[2] not in _UNIT_SECONDS or float(match[1]) == 0:
        raise InputError(f"{option} {text!r} is no length of time; write it as 20s, 5m or 1h")
    return float(match[1]) * _UNIT_SECONDS[match[2]]


def read_optional_seconds(text: str | None, option: str) -> float | None:
    return None if text is None else read_seconds(text, option)


def read_percent(text: str, option: str) -> float:
    """Reads `5` or `5%`, as a fraction."""
    match = re.fullmatch(r"([0-9]{0,6}\.?[0-9]{1,6}) *%?", text.strip())
    if match is None or float(match[1]) == 0:
        raise InputError(f"{option} {text!r} is no percentage above 0; write it as 5%")
    return float(match[1]) / 100


def read_narrowing(settings: list[str] | None) -> dict[str, list[str]]:
    """Reads `A=1,2`, and also `A=1,2,B=3`."""
    narrowing: dict[str, list[str]] = {}
    for setting in settings or []:
        name = ""
        for item in setting.split(","):
            given, equals, value = (part.strip() for part in item.rpartition("="))
            name = given if equals else name
            if not name or not value:
                raise InputError(f"cannot read --set {setting!r}; write it as --set WGD=32,64")
            narrowing.setdefault(name, []).append(value)
    return narrowing


def read_kernel(name: str) -> "Kernel":
    """Also recognises the files that are given for a kernel by mistake."""
    from tuner.definition.registry import find_kernel

    try:
        return find_kernel(name)
    except InputError as error:
        if name.lower().endswith(".onnx"):
            raise InputError(f"{name} is a model, not a kernel; run: tune model {name}") from error
        if name.lower().endswith((".cl", ".opencl")):
            raise InputError(
                f"{name} needs a definition that says how to run it; give its .py file, "
                "or write one with: tune new NAME"
            ) from error
        if os.path.isfile(f"{name}.py"):  # noqa: PTH113 - Path's raises on a very long name
            raise InputError(f"unknown kernel {name!r}; give its file, {name}.py") from error
        raise


def read_shape_entries(
    kernel: "Kernel", texts: list[str] | None, file: Path | None, precision: str | None
) -> list["ShapeEntry"]:
    """Those of `--shape`, then those of `--shapes`."""
    from tuner.formats.tables.shapes import ShapeEntry, read_shapes

    entries = [ShapeEntry("", kernel.shape(text, precision)) for text in texts or []]
    return entries + ([] if file is None else read_shapes(file, kernel, precision))


def read_given_shapes(
    kernel: "Kernel", texts: list[str] | None, file: Path | None, precision: str | None
) -> dict["Shape", float]:
    from tuner.formats.tables.shapes import with_weights

    return with_weights(read_shape_entries(kernel, texts, file, precision))
