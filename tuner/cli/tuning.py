"""The commands that tune."""

from typing import Annotated, Any

import typer

from tuner.cli import completion
from tuner.cli.options import (
    JsonOption,
    KernelFilter,
    ShapeOption,
    ShapesOption,
    read_kernel,
    read_request,
    read_shape_entries,
    request_options,
)
from tuner.cli.output import note
from tuner.errors import InputError

_SECONDS_FOR_A_SHAPE = 20.0


@request_options()
def run(
    kernel: Annotated[
        str,
        typer.Argument(
            metavar="KERNEL",
            help="A name from `tune kernels`, a FILE.py, a FOLDER of them, a library, or all.",
            autocompletion=completion.kernels_or_all,
        ),
    ],
    shape: ShapeOption = None,
    shapes: ShapesOption = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Tune a kernel, or `all`, and store the verified winners."""
    request = read_request(options)
    from tuner import campaigns
    from tuner.cli.tuning_output import campaign_display, print_report
    from tuner.formats.tables.shapes import by_settings
    from tuner.tuning.task_lists import TOTAL_SECONDS

    if campaigns.names_many(kernel):
        if shape or shapes:
            raise InputError(f"shapes belong to one kernel; name it instead of {kernel}")
        with campaign_display() as display:
            report = campaigns.tune_many(kernel, request, display)
    else:
        definition = read_kernel(kernel, request.database)
        entries = read_shape_entries(definition, shape, shapes, request.precision)
        grouped = by_settings(entries, request.constraints)
        groups = [(group, constraints) for (_, constraints), group in grouped.items()]
        is_total = request.shared or definition.one_setting
        seconds = TOTAL_SECONDS if is_total else _SECONDS_FOR_A_SHAPE
        with campaign_display() as display:
            report = campaigns.tune_one(definition, groups, request, seconds, display)
    print_report(report, as_json)


@request_options("device", "cluster", "timeout", "db")
def refresh(kernel: KernelFilter = None, as_json: JsonOption = False, **options: Any) -> None:
    """Time stale winners again, and replace the outdated ones."""
    request = read_request(options)
    from tuner import campaigns
    from tuner.cli.tuning_output import campaign_display, print_report

    with campaign_display() as display:
        report = campaigns.refresh(kernel, request, display)
    if not report.states:
        note("nothing to refresh")
    print_report(report, as_json)
