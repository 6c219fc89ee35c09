"""The command that tunes."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from tuner.cli.options import (
    DbOption,
    DeviceOption,
    JsonOption,
    KernelArgument,
    PrecisionOption,
    SeedOption,
    SetOption,
    ShapeOption,
    ShapesOption,
    TimeoutOption,
    read_given_shapes,
    read_narrowing,
    read_seconds,
)
from tuner.cli.output import count_trials, milliseconds, print_json, print_results
from tuner.cli.progress import Show, note, progress_line
from tuner.errors import TunerError

if TYPE_CHECKING:
    from tuner.tuning.job import Observer, Progress, Result

_DEFAULT_BUDGET = "20s"


def run(
    kernel: KernelArgument,
    device: DeviceOption = None,
    shape: ShapeOption = None,
    shapes: ShapesOption = None,
    precision: PrecisionOption = None,
    budget: Annotated[
        str | None,
        typer.Option(metavar="TIME", help=f"For each shape; {_DEFAULT_BUDGET} unless --trials."),
    ] = None,
    trials: Annotated[
        int | None, typer.Option(min=1, help="For each shape, stored ones included.")
    ] = None,
    seed: SeedOption = 0,
    sampler: Annotated[
        str | None, typer.Option(metavar="NAME", help="evolution, random, tpe or nsga2.")
    ] = None,
    settings: SetOption = None,
    timeout: TimeoutOption = "30s",
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Tune a kernel, and store the verified winner for each shape."""
    from tuner.definition.registry import find_kernel
    from tuner.definition.space import Space
    from tuner.devices.discovery import select_device
    from tuner.locations import database_path
    from tuner.measure.opencl import Limits
    from tuner.tuning.job import Effort
    from tuner.tuning.session import Session

    definition = find_kernel(kernel)
    if budget is None and trials is None:
        budget = _DEFAULT_BUDGET
    seconds = None if budget is None else read_seconds(budget, "--budget")
    effort = Effort(seconds, trials, sampler, seed)
    limits = Limits.from_timeout(read_seconds(timeout, "--timeout"))
    given = read_given_shapes(definition, shape, shapes, precision)
    target, narrowing = select_device(device), read_narrowing(settings)
    defaults = [] if given else definition.default_shapes(target.description)
    given += [definition.shape(each, precision) for each in defaults]
    spaces = [Space(definition, each, target.description, narrowing) for each in given]
    results, failures = [], []
    with Session(target, spaces, limits, database_path(db)) as session:
        for number, space in enumerate(spaces, 1):
            position = f"[{number}/{len(spaces)}] " * (len(spaces) > 1)
            title = f"{position}{space.kernel.name} {space.shape} on {space.device.label}"
            try:
                with progress_line(title) as show:
                    results.append(session.tune(space, effort, _observer(show)))
            except TunerError as error:
                if type(error) is not TunerError:  # only "no winner" spares the other shapes
                    raise
                failures.append(f"{error} ({space.shape})" if len(spaces) > 1 else str(error))
    _print(results, as_json)
    if failures:
        raise TunerError("; ".join(failures))


def _observer(show: Show) -> "Observer":
    from tuner.tuning.job import count_by_status

    def observe(progress: "Progress") -> None:
        status = progress.stage
        if progress.trials:
            status += f": {count_trials(count_by_status(progress.trials))}"
        if times := [trial.time_ms for trial in progress.trials if trial.time_ms]:
            status += f"; best {milliseconds(min(times))} ms"
        show(progress.fraction, status)

    return observe


def _print(results: list["Result"], as_json: bool) -> None:
    documents = [_result_json(result) for result in results]
    if as_json:
        print_json({"results": documents})
    else:
        print_results(documents)
    for result in results:
        which = f"{result.record.key.kernel} {result.record.key.shape}: " * (len(results) > 1)
        if result.is_default:
            note(f"{which}no candidate clearly beat the default, so the default is kept")
        if not result.stored:
            note(f"{which}the stored winner lies outside --set and was not beaten, so it stays")


def _result_json(result: "Result") -> dict[str, Any]:
    from tuner.formats.results import result_json
    from tuner.tuning.job import count_by_status

    return result_json(result.record, count_by_status(result.trials), stale=False) | {
        "new_trials": result.new_trials,
        "seconds": round(result.seconds, 3),
        "is_default": result.is_default,
        "stored": result.stored,
    }
