"""The command that tunes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli import completion
from tuner.cli.library import LibraryOption, use_library
from tuner.cli.options import (
    DbOption,
    DeviceOption,
    JsonOption,
    MaxErrorOption,
    PortableOption,
    PrecisionOption,
    SamplerOption,
    SeedOption,
    SetOption,
    ShapeOption,
    ShapesOption,
    TimeoutOption,
    read_given_shapes,
    read_kernel,
    read_narrowing,
    read_seconds,
)
from tuner.cli.order import Order
from tuner.cli.progress import watch_search
from tuner.cli.remote import CooldownOption, MaxLaunchOption, ViaOption, read_limits
from tuner.cli.tuning_output import finish, print_shared
from tuner.errors import InputError, NoWinnerError

if TYPE_CHECKING:
    from tuner.definition.demand import Demand
    from tuner.definition.space import Space
    from tuner.measure.far import Target
    from tuner.tuning.job import Effort, Result
    from tuner.tuning.session import Session

_BUDGET, _TOTAL_BUDGET = "20s", "2m"


def run(
    kernel: Annotated[
        str,
        typer.Argument(
            metavar="KERNEL",
            help="A name from `tune kernels`, a FILE.py, or all.",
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
            help=f"For each shape ({_BUDGET}); all or --shared: in total ({_TOTAL_BUDGET}).",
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
    shared: Annotated[
        bool, typer.Option("--shared", help="Find one configuration for all the shapes.")
    ] = False,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Tune the devices of this Dask scheduler's workers."),
    ] = None,
    via: ViaOption = None,
    cooldown: CooldownOption = None,
    max_launch_ms: MaxLaunchOption = None,
    timeout: TimeoutOption = "30s",
    library: LibraryOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Tune a kernel, or `all`, and store the verified winners."""
    from tuner.clblast.families import family_of
    from tuner.definition.demand import Demand
    from tuner.locations import database_path
    from tuner.measure.far import select_target
    from tuner.tuning.job import choose_effort

    everything = kernel.lower() == "all"
    shared |= family_of(kernel.lower()) is not None  # CLBlast keeps one setting for a device
    usual = read_seconds(_TOTAL_BUDGET if everything or shared else _BUDGET, "--budget")
    seconds = None if budget is None else read_seconds(budget, "--budget")
    effort = choose_effort(preset, seconds, trials, usual)
    effort = replace(effort, sampler=sampler, seed=seed, warm=not cold)
    limits = read_limits(timeout, cooldown, max_launch_ms)
    if everything and (shape or shapes or settings or shared):
        raise InputError("shapes, --set and --shared belong to one kernel; name it instead of all")
    demand = Demand(portable, max_error)
    if everything and max_error is not None:
        raise InputError("--max-error belongs to one kernel; name it instead of all")
    if demand.variant and family_of(kernel.lower()):
        raise InputError("CLBlast keeps one setting a device; leave out --portable and --max-error")
    definition = None if everything else read_kernel(kernel)
    use_library(library, kernel)
    order = Order(
        kernel=definition,
        shapes=read_given_shapes(definition, shape, shapes, precision) if definition else {},
        precision=precision,
        narrowing=read_narrowing(settings),
        shared=shared,
        effort=effort,
        trials=trials,
        limits=limits,
        database=database_path(db),
        as_json=as_json,
    )
    if cluster is not None or (device or "").strip().lower() == "all":
        if via is not None:
            raise InputError("--via tunes one device; leave out --cluster and --device all")
        from tuner.cli.fleet import tune_fleet

        tune_fleet(order, device, cluster, demand)
    elif shared:
        _tune_shared(order, select_target(device, via), demand)
    else:
        _tune_singly(order, select_target(device, via), demand)


def _tune_singly(order: Order, target: "Target", demand: "Demand") -> None:
    from tuner.tuning.session import Session

    spaces, efforts = order.work_for(target.description)
    spaces = [space.under(demand) for space in spaces]
    with Session(target, spaces, order.limits, order.database) as session:
        outcome = tune_each(session, spaces, efforts)
    finish(*outcome, order.as_json)


def _tune_shared(order: Order, target: "Target", demand: "Demand") -> None:
    from tuner.clblast.definition import LibrarySpace
    from tuner.clblast.families import family_of
    from tuner.tuning.combined import CombinedSpace, Member
    from tuner.tuning.session import Session

    spaces, _ = order.work_for(target.description)
    members = [Member(space, order.shapes.get(space.shape, 1.0)) for space in spaces]
    kind = LibrarySpace if family_of(spaces[0].kernel.name) else CombinedSpace
    space = kind(members, order.narrowing).under(demand)
    count = len(space.members)
    title = f"{space.kernel.name}, one setting for {count} shape{'s' * (count > 1)}"
    title += f" on {space.device.label}"
    with (
        Session(target, spaces, order.limits, order.database) as session,
        watch_search(title) as observe,
    ):
        result, losses = session.tune_shared(space, order.effort, observe)
    print_shared(result, losses, order.as_json)


def tune_each(
    session: "Session", spaces: Sequence["Space"], efforts: Iterator["Effort"]
) -> tuple[list["Result"], list[str]]:
    results, failures = [], []
    for number, space in enumerate(spaces, 1):
        position = f"[{number}/{len(spaces)}] " * (len(spaces) > 1)
        title = f"{position}{space.kernel.name} {space.shape} on {space.device.label}"
        try:
            with watch_search(title) as observe:
                results.append(session.tune(space, next(efforts), observe))
        except NoWinnerError as error:
            failures.append(f"{error} ({space.shape})" if len(spaces) > 1 else str(error))
    return results, failures
