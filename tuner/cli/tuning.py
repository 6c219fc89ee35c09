"""The commands that tune."""

from typing import Annotated

import typer

from tuner.cli import completion
from tuner.cli.options import (
    CacheOption,
    ClusterOption,
    DbOption,
    DeviceOption,
    JsonOption,
    KernelFilter,
    LibraryOption,
    MaxErrorOption,
    ObjectiveOption,
    PortableOption,
    PrecisionOption,
    PrintfOption,
    SamplerOption,
    SeedOption,
    SetOption,
    ShapeOption,
    ShapesOption,
    TimeoutOption,
    read_kernel,
    read_narrowing,
    read_optional_seconds,
    read_seconds,
    read_shape_entries,
)
from tuner.cli.output import campaign_display, note
from tuner.cli.remote import CooldownOption, MaxLaunchOption, ViaOption
from tuner.cli.tuning_output import print_report
from tuner.errors import InputError

_BUDGET = "20s"
_TOTAL_BUDGET = "2m"


def run(
    kernel: Annotated[
        str,
        typer.Argument(
            metavar="KERNEL",
            help="A name from `tune kernels`, a FILE.py, a FOLDER of them, a library, or all.",
            autocompletion=completion.kernels_or_all,
        ),
    ],
    device: DeviceOption = None,
    shape: ShapeOption = None,
    shapes: ShapesOption = None,
    precision: PrecisionOption = None,
    budget: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help=f"Each shape's ({_BUDGET}); in total for all, FOLDER or --shared "
            f"({_TOTAL_BUDGET}), or for a library (10m).",
        ),
    ] = None,
    trials: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Instead of a budget, or with it; stored ones count."
        ),
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(
            "--effort",
            metavar="NAME",
            help="quick, normal or exhaustive, for no budget.",
            autocompletion=lambda: completion.EFFORTS,
        ),
    ] = None,
    cold: Annotated[
        bool, typer.Option("--cold", help="Learn nothing from other shapes and devices.")
    ] = False,
    seed: SeedOption = 0,
    sampler: SamplerOption = None,
    settings: SetOption = None,
    portable: PortableOption = False,
    max_error: MaxErrorOption = None,
    cache: CacheOption = None,
    objective: ObjectiveOption = None,
    shared: Annotated[
        bool, typer.Option("--shared", help="Find one configuration for all the shapes.")
    ] = False,
    cluster: ClusterOption = None,
    via: ViaOption = None,
    cooldown: CooldownOption = None,
    max_launch_ms: MaxLaunchOption = None,
    timeout: TimeoutOption = "30s",
    printf: PrintfOption = False,
    library: LibraryOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Tune a kernel, or `all`, and store the verified winners."""
    from tuner import campaigns
    from tuner.formats.tables.shapes import by_settings
    from tuner.tuning.request import Request

    request = Request(
        precision=precision,
        set=read_narrowing(settings),
        portable=portable,
        max_error=max_error,
        cache=cache,
        objective=objective,
        shared=shared,
        budget=read_optional_seconds(budget, "--budget"),
        trials=trials,
        effort=preset,
        sampler=sampler,
        seed=seed,
        cold=cold,
        timeout=read_seconds(timeout, "--timeout"),
        cooldown=read_optional_seconds(cooldown, "--cooldown"),
        max_launch_ms=max_launch_ms,
        printf=printf,
        device=device,
        via=via,
        cluster=cluster,
        library=library,
        db=db,
    )
    if campaigns.names_many(kernel):
        if shape or shapes:
            raise InputError(f"shapes belong to one kernel; name it instead of {kernel}")
        with campaign_display() as display:
            report = campaigns.tune_many(kernel, request, display)
    else:
        definition = read_kernel(kernel)
        entries = read_shape_entries(definition, shape, shapes, precision)
        grouped = by_settings(entries, request.constraints)
        groups = [(group, constraints) for (_, constraints), group in grouped.items()]
        usual = _TOTAL_BUDGET if shared or definition.one_setting else _BUDGET
        seconds = read_seconds(usual, "--budget")
        with campaign_display() as display:
            report = campaigns.tune_one(definition, groups, request, seconds, display)
    print_report(report, as_json)


def refresh(
    kernel: KernelFilter = None,
    device: DeviceOption = None,
    cluster: ClusterOption = None,
    timeout: TimeoutOption = "30s",
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Time stale winners again, and replace the outdated ones."""
    from tuner import campaigns
    from tuner.tuning.request import Request

    seconds = read_seconds(timeout, "--timeout")
    request = Request(device=device, cluster=cluster, timeout=seconds, db=db)
    with campaign_display() as display:
        report = campaigns.refresh(kernel, request, display)
    if not report.states:
        note("nothing to refresh")
    print_report(report, as_json)
