"""The commands for writing a definition: `tune new` and `tune verify`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.options import (
    DbOption,
    DeviceOption,
    JsonOption,
    KernelArgument,
    LibraryOption,
    PortableOption,
    PrecisionOption,
    PrintfOption,
    SeedOption,
    SetOption,
    ShapeOption,
    ShapesOption,
    TimeoutOption,
    read_given_shapes,
    read_kernel,
    read_narrowing,
)
from tuner.cli.output import pairs, print_json, printable, progress_line
from tuner.cli.remote import MaxLaunchOption, ViaOption, read_limits
from tuner.errors import InputError
from tuner.files import write_atomically

_SOURCE = """\
// y += a * x. Each work-item takes PER_ITEM neighbouring elements.
__kernel void saxpy(const int n, const float a, __global const float *x, __global float *y) {
  const int first = get_global_id(0) * PER_ITEM;
  for (int i = first; i < min(first + PER_ITEM, n); i++) y[i] += a * x[i];
}
"""
_DEFINITION = '''\
"""Tune with: tune NAME.py"""

from pathlib import Path

import numpy as np

from tuner.definition import from_source


def arguments(s):
    """The kernel's arguments for the shape `s`, in its order."""
    x, y = np.random.default_rng(0).random((2, s.n), np.float32)
    return [np.int32(s.n), np.float32(2), x, y]


def expected(s, args):
    """For each output's index in the arguments, its content after one run."""
    _, a, x, y = args
    return {3: y + a * x.astype(np.float64)}


KERNEL = from_source(
    Path(__file__).with_suffix(".cl"),
    "saxpy",
    name="NAME",
    params={"GROUP": [32, 64, 128, 256], "PER_ITEM": [1, 2, 4]},  # the first is the default
    rules=[lambda p, s, device: p["GROUP"] <= device.max_work_group_size],
    shapes=[{"n": 1_000_000}],  # or: tune NAME.py --shape n=5000
    args=arguments,
    expected=expected,
    grid=lambda p, s: (-(-s.n // p["PER_ITEM"]), p["GROUP"]),  # global and local size
)
'''


def new(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="The kernel's name, after a folder if you like.")
    ],
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write NAME.py and NAME.cl: a working definition to edit."""
    from tuner.definition.registry import builtin_kernel

    base = Path(name.removesuffix(".py").removesuffix(".cl"))
    if not re.fullmatch(r"\w[\w-]{0,99}", base.name):
        raise InputError(f"{base.name!r} cannot name a kernel; use letters, digits, _ and -")
    if builtin_kernel(base.name.lower()):
        raise InputError(f"{base.name} is a built-in kernel's name; choose another")
    definition, source = base.with_suffix(".py"), base.with_suffix(".cl")
    for path in (definition, source):
        if path.exists():
            raise InputError(f"{path} exists already; choose another name, or remove it")
    write_atomically(source, _SOURCE)
    write_atomically(definition, _DEFINITION.replace("NAME", base.name))
    if as_json:
        print_json({"definition": str(definition), "source": str(source)})
    else:
        print(f"wrote {definition} and {source}; next: tune {definition}")


def verify(
    kernel: KernelArgument,
    trials: Annotated[
        int, typer.Option(metavar="N", min=1, max=100_000, help="How many to check.")
    ] = 30,
    seed: SeedOption = 0,
    device: DeviceOption = None,
    shape: ShapeOption = None,
    shapes: ShapesOption = None,
    precision: PrecisionOption = None,
    settings: SetOption = None,
    portable: PortableOption = False,
    via: ViaOption = None,
    max_launch_ms: MaxLaunchOption = None,
    timeout: TimeoutOption = "30s",
    printf: PrintfOption = False,
    library: LibraryOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check random valid configurations on awkward shapes."""

    from tuner.errors import all_errors
    from tuner.measure.remote import select_target
    from tuner.tuning import verify as verification

    definition = read_kernel(kernel)
    if library is not None:
        definition.use_library(library)
    findings: list[verification.Finding] = []
    given = list(read_given_shapes(definition, shape, shapes, precision))
    narrowing, limits = read_narrowing(settings), read_limits(timeout, None, max_launch_ms, printf)
    checks = verification.verify(
        definition,
        trials,
        seed,
        device=select_target(device, via),
        precision=precision,
        shapes=given,
        narrowing=narrowing,
        limits=limits,
        portable=portable,
    )
    with progress_line(f"verifying {definition.name}") as show:
        for finding in checks:
            findings.append(finding)
            show(len(findings) / trials, f"{len(findings)} of {trials} checked")
    failures = [
        {"shape": f.shape.canonical, "precision": f.shape.precision, "params": f.params}
        | {"status": f.status, "message": f.message}
        for f in findings
        if f.status != "ok"
    ]
    if as_json:
        counts = {"checked": len(findings), "failed": len(failures)}
        print_json({"kernel": definition.name, **counts, "failures": failures})
    else:
        for f in (finding for finding in findings if finding.status != "ok"):
            again = (
                f"--shape {f.shape} --precision {f.shape.precision} --set {pairs(f.params, ',')}"
            )
            print(printable(f"{f.status}: {all_errors(f.message)}"), f"\n  {again}")
        print(f"{definition.name}: {len(findings)} checked, {len(failures)} failed")
    raise typer.Exit(1 if failures else 0)
