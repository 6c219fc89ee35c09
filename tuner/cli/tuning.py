"""The commands that tune, and what they print."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tuner.cli import completion
from tuner.cli.options import (
    CacheOption,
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
    read_seconds,
    read_shape_entries,
)
from tuner.cli.output import (
    milliseconds,
    note,
    pairs,
    print_json,
    print_results,
    print_table,
    watch_search,
)
from tuner.cli.remote import CooldownOption, MaxLaunchOption, ViaOption, read_limits
from tuner.errors import InputError, TunerError
from tuner.locations import database_path
from tuner.plugins import TUNERS

if TYPE_CHECKING:
    from tuner.definition.kernel import Kernel
    from tuner.store.records import Trial
    from tuner.tuning.budget import Result, ShapeLoss
    from tuner.tuning.library import LibraryOutcome

_BUDGET, _TOTAL_BUDGET, _LIBRARY_BUDGET = "20s", "2m", "10m"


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
            f"({_TOTAL_BUDGET}), or for a library ({_LIBRARY_BUDGET}).",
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
    cluster: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Tune the devices of this Dask scheduler's workers."),
    ] = None,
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
    from tuner.api import tune, tune_library
    from tuner.definition.constraints import Constraints
    from tuner.definition.registry import is_library_kernel, library_kernels
    from tuner.formats.tables.shapes import by_settings
    from tuner.recording.definitions import recorded_device
    from tuner.tuning.request import Request
    from tuner.tuning.session import use_library

    is_library = kernel.lower() in TUNERS
    folder = [] if is_library else _definitions_in(kernel)
    definition = None if folder or is_library or kernel.lower() == "all" else read_kernel(kernel)
    if definition is None and (shape or shapes):
        raise InputError("shapes, --set and --shared belong to one kernel; name it instead of all")
    use_library(library_kernels(kernel.lower())[0] if is_library else definition, library)
    chosen: str | int | None = device
    if folder and not (device or via or cluster or os.environ.get("TUNER_DEVICE")):
        chosen = recorded_device(Path(kernel))
    is_total = definition is None or shared or is_library_kernel(kernel)
    usual = _LIBRARY_BUDGET if is_library else _TOTAL_BUDGET if is_total else _BUDGET
    request = Request(
        kernel=definition,
        folder=folder,
        precision=precision,
        narrowing=read_narrowing(settings),
        constraints=Constraints(portable, max_error, cache, objective),
        shared=shared,
        budget=None if budget is None else read_seconds(budget, "--budget"),
        usual_budget=read_seconds(usual, "--budget"),
        trials=trials,
        preset=preset,
        sampler=sampler,
        seed=seed,
        cold=cold,
        limits=read_limits(timeout, cooldown, max_launch_ms, printf),
        device=chosen,
        via=via,
        cluster=cluster,
        database=database_path(db),
    )
    if is_library:
        _print_library(tune_library(kernel.lower(), request, watch_search, note), as_json)
        return
    entries = read_shape_entries(definition, shape, shapes, precision) if definition else []
    requests = [
        replace(request, shapes=group, precision=own, constraints=constraints)
        for (own, constraints), group in by_settings(entries, request.constraints).items()
    ]
    outcomes = [found for each in requests or [request] for found in tune(each, watch_search, note)]
    if folder and not all(isinstance(each, TunerError) for each in outcomes):
        for each in [each for each in outcomes if isinstance(each, TunerError)]:
            note(f"left as it is: {each}")
            outcomes.remove(each)
    _print_outcomes(outcomes, as_json)


def _definitions_in(name: str) -> list["Kernel"]:
    """None unless it names a folder. A kernel's name wins over a folder that is called the same."""
    from tuner.definition.registry import builtin_kernel, registered_kernel

    if not Path(name).is_dir() or name.lower() == "all":
        return []
    if builtin_kernel(name.lower()) or registered_kernel(name):
        return []
    files = [file for file in sorted(Path(name).glob("*.py")) if b"KERNEL" in file.read_bytes()]
    if not files:
        raise InputError(
            f"{name} holds no definition; write some with: tune record -o {name} -- ..."
        )
    return [read_kernel(str(file)) for file in files]


def refresh(
    kernel: KernelFilter = None,
    device: DeviceOption = None,
    timeout: TimeoutOption = "30s",
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Time stale winners again, and those from a busy machine."""
    from tuner.devices.discovery import select_device
    from tuner.measure.workers import Limits
    from tuner.runtime.listing import read_listing
    from tuner.tuning.request import REFRESH, stale_spaces
    from tuner.tuning.session import Session

    limits = Limits.of(read_seconds(timeout, "--timeout"))
    path, target = database_path(db), select_device(device)
    spaces, left_out = stale_spaces(read_listing(path, kernel), target, path)
    for reason in left_out:
        note(f"left out: {reason}")
    if not spaces:
        note(f"nothing to refresh for {target.description.label}")
        _print_outcomes([], as_json)
        return
    with Session(target, spaces, limits, path) as session:
        outcomes = list(session.tune_each(spaces, itertools.repeat(REFRESH), watch_search))
    _print_outcomes(outcomes, as_json)


def _print_outcomes(outcomes: Sequence["Result | TunerError"], as_json: bool) -> None:
    from tuner.tuning.budget import BUSY

    results = [each for each in outcomes if not isinstance(each, TunerError)]
    documents = [_result_json(result) for result in results]
    if as_json:
        print_json({"results": documents})
    else:
        print_results(documents)
    is_fleet = len({result.record.key.device.key for result in results}) > 1
    for result in results:
        key = result.record.key
        where = f" on {key.device.label}" * is_fleet
        which = f"{key.kernel} {pairs(key.shape, ',')}{where}: " * (len(results) > 1)
        if key.ranges:  # what there is to say is the same for all the parts
            if result.busy and result is results[-1]:
                note(BUSY)
            if not result.stored and result is results[-1]:
                note("the stored winners lie outside --set and were not beaten, so they stay")
            continue
        if result.is_default and result.ending == "budget" and len(result.trials) == 1:
            note(f"{which}the time ran out with only the default tried; raise --budget")
        elif result.is_default:
            note(f"{which}no candidate clearly beat the default, so the default is kept")
        if result.ending == "converged":
            note(f"{which}stopped early, as more trials are unlikely to pay; --trials N goes on")
        if result.busy:
            note(f"{which}{BUSY}")
        if not result.stored:
            note(f"{which}the stored winner lies outside --set and was not beaten, so it stays")
        if result.losses and not as_json:
            _print_losses(result.losses)
    if failures := [str(each) for each in outcomes if isinstance(each, TunerError)]:
        raise TunerError("; ".join(failures))


def _print_library(outcome: "LibraryOutcome", as_json: bool) -> None:
    from tuner.tuning.budget import BUSY

    if as_json:
        routines = [
            vars(each) | {"time_ms": each.stock_time_ms / each.speed_up}
            for each in outcome.comparisons
        ]
        print_json({"results": list(map(_result_json, outcome.results)), "routines": routines})
    else:
        for result in outcome.results:
            key, is_tuned = result.record.key, result.stored and not result.is_default
            setting = pairs(result.params) if is_tuned else "keeps the stock setting"
            print(f"{key.kernel} {key.precision}, {len(result.trials)} trials: {setting}")
        print()
        rows = (
            (
                f"{each.routine} ({each.family})",
                each.precision,
                pairs(each.shape, ","),
                *map(milliseconds, (each.stock_time_ms, each.stock_time_ms / each.speed_up)),
                f"{each.speed_up:.2f}x",
            )
            for each in outcome.comparisons
        )
        print_table(("routine", "precision", "shape", "stock ms", "tuned ms", "speed-up"), rows)
    if any(result.busy for result in outcome.results):
        note(BUSY)
    if outcome.failures:
        raise TunerError("; ".join(map(str, outcome.failures)))


def _print_losses(losses: Sequence["ShapeLoss"]) -> None:
    print()
    rows = (
        (
            pairs(each.shape, ","),
            f"{each.weight:g}",
            *map(milliseconds, (each.time_ms, each.best_time_ms)),
            f"{each.time_ms / each.best_time_ms - 1:.1%}",
        )
        for each in losses
    )
    print_table(("shape", "weight", "ms", "own best", "loses"), rows)


def _result_json(result: "Result") -> dict[str, Any]:
    from tuner.formats.results import result_json
    from tuner.tuning.budget import count_by_status

    losses = [vars(x) | {"loss": x.time_ms / x.best_time_ms - 1} for x in result.losses]
    return result_json(result.record, count_by_status(result.trials), stale=False) | {
        "new_trials": result.new_trials,
        "seconds": round(result.seconds, 3),
        "is_default": result.is_default,
        "stored": result.stored,
        "ending": result.ending,
        **({"fastest": _trial_json(result.fastest)} if result.fastest else {}),
        **({"shapes": losses} if losses else {}),
    }


def _trial_json(trial: "Trial") -> dict[str, Any]:
    return {name: getattr(trial, name) for name in ("params", "time_ms", "metrics")}
