"""Options that several commands share, and the readers of their values."""

import os
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tuner.cli import completion
from tuner.errors import InputError

if TYPE_CHECKING:
    from tuner.definition.kernel import Kernel
    from tuner.formats.tables.shapes import ShapeEntry
    from tuner.tuning.request import Request

Command = Callable[..., None]
_UNIT_SECONDS = {"ms": 1e-3, "": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}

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
        metavar="KERNEL", help="Only this kernel.", autocompletion=completion.kernels_or_stored
    ),
]
DeviceFilter = Annotated[
    str | None,
    typer.Option(
        "--device", "-d", metavar="DEVICE", help="Only this device: an index, or part of a name."
    ),
]
DbOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The database; by default TUNER_DB or your data folder."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
DeviceOption = Annotated[
    str | None,
    typer.Option(
        "--device",
        "-d",
        metavar="DEVICE",
        help="An index from `tune devices`, or part of a name; by default TUNER_DEVICE or 0.",
    ),
]
ViaOption = Annotated[
    str | None,
    typer.Option(metavar="COMMAND", help="Use a remote worker, which this command starts."),
]
ShapeOption = Annotated[
    list[str] | None,
    typer.Option(metavar="FIELDS", help="The problem's sizes, such as n=1,c=64; may be repeated."),
]
ShapesOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A CSV file with one shape in each row.")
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
        metavar="NAME",
        help="The number format, such as fp32; `tune kernels` lists them.",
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
        metavar="NAME",
        help=f"The search algorithm: {', '.join(completion.SAMPLERS)}.",
        autocompletion=lambda: completion.SAMPLERS,
    ),
]


@dataclass
class _RequestOptions:
    """Each option sets the member of `Request` that has its name."""

    device: DeviceOption = None
    precision: PrecisionOption = None
    budget: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="The time for each shape of a kernel (20s). It is a total for all, a folder, "
            "a model or --shared (2m), and for a library (10m).",
        ),
    ] = None
    trials: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Stop after this many trials; stored ones count."),
    ] = None
    effort: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A preset in place of a budget: quick, normal or exhaustive.",
            autocompletion=lambda: completion.EFFORTS,
        ),
    ] = None
    cold: Annotated[
        bool, typer.Option("--cold", help="Learn nothing from other shapes and devices.")
    ] = False
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Seed the search and the data.")] = 0
    sampler: SamplerOption = None
    set: SetOption = None
    portable: Annotated[
        bool, typer.Option("--portable", help="Use no vendor's own instructions or extensions.")
    ] = False
    max_error: Annotated[
        float | None,
        typer.Option(metavar="ERROR", help="A limit on the error, tighter than the precision's."),
    ] = None
    cache: CacheOption = None
    objective: ObjectiveOption = None
    shared: Annotated[
        bool, typer.Option("--shared", help="Find one configuration for all the shapes.")
    ] = False
    cluster: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Tune the devices of this Dask scheduler's workers."),
    ] = None
    via: ViaOption = None
    cooldown: Annotated[
        str | None, typer.Option(metavar="TIME", help="Pause this long when the device throttles.")
    ] = None
    max_launch_ms: Annotated[
        float | None, typer.Option(metavar="MS", help="Reject a candidate with a longer launch.")
    ] = None
    timeout: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="The limit for one run (30s); builds get twice that."),
    ] = None
    printf: Annotated[
        bool, typer.Option("--printf", help="Show what each candidate prints in its checked run.")
    ] = False
    library: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A libclblast; by default TUNER_CLBLAST or the system's."
        ),
    ] = None
    db: DbOption = None


DEVICE_OPTIONS = ("device", "via", "max_launch_ms", "timeout")


def request_options(*names: str) -> Callable[[Command], Command]:
    """Declares the options that a command takes as `**options`. With no names, it takes all."""
    known = signature(_RequestOptions).parameters.values()
    chosen = [option for option in known if option.name in names or not names]

    def declare(command: Command) -> Command:
        *own, _ = signature(command).parameters.values()
        vars(command)["__signature__"] = signature(command).replace(parameters=[*own, *chosen])
        return command

    return declare


def read_request(options: Mapping[str, Any]) -> "Request":
    started = time.monotonic()  # a total budget covers the slow import too
    from tuner.tuning.request import Request

    members = {**options, "set": read_narrowing(options.get("set"))}
    for name in ("budget", "cooldown", "timeout"):
        if options.get(name) is not None:
            members[name] = read_seconds(options[name], f"--{name}")
    return Request(**members, started=started)


def read_seconds(text: str, option: str) -> float:
    match = re.fullmatch(r"([0-9]{0,9}\.?[0-9]{1,9}) *([a-z]*)", text.strip().lower())
    if match is None or match[2] not in _UNIT_SECONDS or float(match[1]) == 0:
        raise InputError(f"{option} {text!r} is no length of time; write it as 20s, 5m or 1h")
    return float(match[1]) * _UNIT_SECONDS[match[2]]


def read_percent(text: str, option: str) -> float:
    """Reads `5` or `5%`, as a fraction."""
    match = re.fullmatch(r"([0-9]{0,6}\.?[0-9]{1,6}) *%?", text.strip())
    if match is None or float(match[1]) == 0:
        raise InputError(f"{option} {text!r} is no percentage above 0; write it as 5%")
    return float(match[1]) / 100


def read_narrowing(texts: list[str] | None) -> dict[str, list[str]]:
    """Reads `A=1,2`, and also `A=1,2,B=3`."""
    narrowing: dict[str, list[str]] = {}
    for text in texts or []:
        name = ""
        for item in text.split(","):
            given, equals, value = (part.strip() for part in item.rpartition("="))
            name = given if equals else name
            if not name or not value:
                raise InputError(f"cannot read --set {text!r}; write it as --set WGD=32,64")
            narrowing.setdefault(name, []).append(value)
    return narrowing


def read_kernel(name: str, database: Path | None = None) -> "Kernel":
    """Also a kernel that the database knows, and it recognises files that are given by mistake."""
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
        from tuner.runtime.definitions import StoredOnlyKernel, stored_definition

        if database is None or name.endswith(".py"):
            raise
        if isinstance(kernel := stored_definition(name, database), StoredOnlyKernel):
            raise kernel.refusal from error
        return kernel


def read_shape_entries(
    kernel: "Kernel", texts: list[str] | None, file: Path | None, precision: str | None
) -> list["ShapeEntry"]:
    """Those of `--shape`, then those of `--shapes`."""
    from tuner.formats.tables.shapes import ShapeEntry, read_shapes

    entries = [ShapeEntry("", kernel.shape(text, precision)) for text in texts or []]
    return entries + ([] if file is None else read_shapes(file, kernel, precision))
