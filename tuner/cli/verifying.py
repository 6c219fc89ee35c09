"""The command that checks a kernel without tuning it."""

from typing import Annotated

import typer

from tuner.cli.library import LibraryOption, use_library
from tuner.cli.options import (
    DbOption,
    DeviceOption,
    JsonOption,
    KernelArgument,
    PortableOption,
    PrecisionOption,
    SeedOption,
    SetOption,
    ShapeOption,
    ShapesOption,
    TimeoutOption,
    read_given_shapes,
    read_kernel,
    read_narrowing,
)
from tuner.cli.output import pairs, print_json, printable
from tuner.cli.progress import progress_line
from tuner.cli.remote import MaxLaunchOption, ViaOption, read_limits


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
    library: LibraryOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check random valid configurations on awkward shapes."""

    from tuner.errors import first_error
    from tuner.measure.far import select_target
    from tuner.tuning import verify as verification

    definition = read_kernel(kernel)
    use_library(library, kernel)
    findings: list[verification.Finding] = []
    given = list(read_given_shapes(definition, shape, shapes, precision))
    narrowing, limits = read_narrowing(settings), read_limits(timeout, None, max_launch_ms)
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
            print(printable(f"{f.status}: {first_error(f.message)}"), f"\n  {again}")
        print(f"{definition.name}: {len(findings)} checked, {len(failures)} failed")
    raise typer.Exit(1 if failures else 0)
