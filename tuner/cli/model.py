"""The command that tunes a whole model."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli import completion
from tuner.cli.model_output import print_layers, print_tuned, print_written
from tuner.cli.options import (
    DbOption,
    DeviceOption,
    JsonOption,
    MaxErrorOption,
    PortableOption,
    SeedOption,
    TimeoutOption,
    read_seconds,
)
from tuner.cli.progress import note, watch_search
from tuner.cli.remote import CooldownOption, MaxLaunchOption, ViaOption, read_limits
from tuner.errors import InputError, TunerError

if TYPE_CHECKING:
    from tuner.model.network import Network

_BUDGET = "2m"
_MOST = 2**31 - 1


def model(
    file: Annotated[Path, typer.Argument(metavar="FILE.onnx", help="Its weights are not needed.")],
    batch: Annotated[
        int | None,
        typer.Option(min=1, max=_MOST, metavar="N", help="Else the model's own, else 1."),
    ] = None,
    dims: Annotated[
        list[str] | None,
        typer.Option("--dim", metavar="NAME=N", help="A symbolic dimension; may be repeated."),
    ] = None,
    device: DeviceOption = None,
    precision: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Instead of the model's own.",
            autocompletion=lambda: completion.MODEL_PRECISIONS,
        ),
    ] = None,
    prepared: Annotated[
        bool, typer.Option("--prepared", help="Convolutions' constant weights are packed once.")
    ] = False,
    budget: Annotated[
        str | None, typer.Option(metavar="TIME", help=f"For the whole model ({_BUDGET}).")
    ] = None,
    trials: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="For the whole model; stored ones count.")
    ] = None,
    seed: SeedOption = 0,
    portable: PortableOption = False,
    max_error: MaxErrorOption = None,
    only_list: Annotated[
        bool, typer.Option("--list", help="List the layers, and tune nothing.")
    ] = False,
    shapes_file: Annotated[
        Path | None,
        typer.Option("--write-shapes", metavar="FILE.csv", help="Write the layers for --shapes."),
    ] = None,
    via: ViaOption = None,
    cooldown: CooldownOption = None,
    max_launch_ms: MaxLaunchOption = None,
    timeout: TimeoutOption = "30s",
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Tune the convolutions and matrix products of an ONNX model."""
    started = time.monotonic()
    seconds = None if budget is None else read_seconds(budget, "--budget")
    network = _read(file, batch, _read_dims(dims or []), precision, prepared)

    from tuner.locations import database_path

    def write_shapes() -> None:
        if shapes_file is not None:
            from tuner.model.shape_files import write_shapes

            print_written(write_shapes(network.layers, shapes_file, file, database_path(db)))

    if only_list:
        write_shapes()
        print_layers(file, network, as_json)
        return

    from tuner.definition.demand import Demand
    from tuner.measure.far import select_target
    from tuner.model.allowance import check_trials
    from tuner.model.campaign import Campaign, spaces_on
    from tuner.tuning.job import choose_effort

    effort = choose_effort(None, seconds, trials, read_seconds(_BUDGET, "--budget"))
    limits, demand = read_limits(timeout, cooldown, max_launch_ms), Demand(portable, max_error)
    if (device or "").strip().lower() == "all":
        raise InputError("a model is tuned on one device; for all, use --list --write-shapes")
    target = select_target(device, via)
    spaces = spaces_on(target.description, network, demand)
    check_trials(trials, len(spaces))
    write_shapes()
    with Campaign(target, list(spaces.values()), limits, database_path(db)) as campaign:
        for text in network.notes:
            note(text)
        standings = campaign.tune_layers(spaces, replace(effort, seed=seed), started, watch_search)
    print_tuned(file, network, standings, time.monotonic() - started, as_json)
    if failed := [each for each in standings if each.failure]:
        others = f", and {len(failed) - 1} more" * (len(failed) > 1)
        raise TunerError(f"{failed[0].failure} (the layer {failed[0].layer.name!r}{others})")


def _read(
    file: Path, batch: int | None, dims: dict[str, int], precision: str | None, prepared: bool
) -> "Network":
    try:
        import onnx  # noqa: F401
    except ImportError as error:
        raise InputError(
            f"models need the onnx package ({error}); install the extra: pip install '.[onnx]'"
        ) from error
    from tuner.model.reader import read_network

    return read_network(file, batch, dims, precision, prepared)


def _read_dims(texts: list[str]) -> dict[str, int]:
    dims: dict[str, int] = {}
    for text in texts:
        name, _, size = (part.strip() for part in text.rpartition("="))
        if not (name and size.isdecimal() and len(size) <= 10 and 1 <= int(size) <= _MOST):
            raise InputError(f"cannot read --dim {text!r}; write it as --dim height=224")
        if dims.setdefault(name, int(size)) != int(size):
            raise InputError(f"--dim gives {name!r} two sizes; remove one")
    return dims
