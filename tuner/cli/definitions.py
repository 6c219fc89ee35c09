"""The commands for writing a definition: `tune new` and `tune verify`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from tuner.cli.options import (
    DEVICE_OPTIONS,
    DbOption,
    JsonOption,
    KernelArgument,
    ShapeOption,
    ShapesOption,
    read_kernel,
    read_request,
    read_shape_entries,
    request_options,
)
from tuner.cli.output import print_answer, print_json, printable, progress_line
from tuner.errors import InputError, all_errors
from tuner.files import write_atomically
from tuner.text import format_pairs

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
    name: Annotated[str, typer.Argument(metavar="NAME", help="The kernel's name, or FOLDER/NAME.")],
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
    files = {"definition": str(definition), "source": str(source)}
    print_answer(as_json, files, f"wrote {definition} and {source}; next: tune {definition}")


@request_options(*DEVICE_OPTIONS, "seed", "precision", "set", "portable", "printf", "library", "db")
def verify(
    kernel: KernelArgument,
    trials: Annotated[
        int, typer.Option(metavar="N", min=1, max=100_000, help="How many to check.")
    ] = 30,
    shape: ShapeOption = None,
    shapes: ShapesOption = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Check random valid configurations on awkward shapes."""
    from tuner.formats.tables.shapes import with_weights
    from tuner.tuning import verify as verification

    request = read_request(options)
    definition = read_kernel(kernel, request.database)
    if request.library is not None:
        definition.use_library(request.library)
    checks = verification.verify(
        definition,
        trials,
        request.seed,
        shapes=list(with_weights(read_shape_entries(definition, shape, shapes, request.precision))),
        device=request.target(),
        precision=request.precision,
        narrowing=request.narrowing,
        limits=request.limits,
        portable=request.portable,
    )
    findings = []
    with progress_line(f"verifying {definition.name}") as show:
        for finding in checks:
            findings.append(finding)
            show(len(findings) / trials, f"{len(findings)} of {trials} checked")
    failed = [finding for finding in findings if finding.status != "ok"]
    if as_json:
        counts = {"checked": len(findings), "failed": len(failed)}
        failures = [
            vars(each) | {"shape": each.shape.canonical, "precision": each.shape.precision}
            for each in failed
        ]
        print_json({"kernel": definition.name, **counts, "failures": failures})
    else:
        for each in failed:
            problem = f"--shape {each.shape} --precision {each.shape.precision}"
            print(printable(f"{each.status}: {all_errors(each.message)}"))
            print(f"  {problem} --set {format_pairs(each.params)}")
        print(f"{definition.name}: {len(findings)} checked, {len(failed)} failed")
    raise typer.Exit(1 if failed else 0)
