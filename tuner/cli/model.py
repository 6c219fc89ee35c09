"""The command that tunes a whole model."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli import completion
from tuner.cli.options import (
    CacheOption,
    DbOption,
    DeviceOption,
    JsonOption,
    MaxErrorOption,
    PortableOption,
    SeedOption,
    TimeoutOption,
    read_seconds,
)
from tuner.cli.output import note, watch_search
from tuner.cli.remote import CooldownOption, MaxLaunchOption, ViaOption, read_limits
from tuner.errors import InputError, TunerError

if TYPE_CHECKING:
    from tuner.definition.shape import Range

_BUDGET = "2m"
_MOST = 2**31 - 1


def model(
    file: Annotated[Path, typer.Argument(metavar="FILE.onnx", help="The model.")],
    batch: Annotated[
        int | None,
        typer.Option(min=1, max=_MOST, metavar="N", help="Else the model's own, else 1."),
    ] = None,
    dims: Annotated[
        list[str] | None,
        typer.Option(
            "--dim", metavar="NAME=N", help="A size, or a range as 1..512; may be repeated."
        ),
    ] = None,
    samples: Annotated[
        list[Path] | None,
        typer.Option(
            "--sample", metavar="FILE.npz", help="Inputs to run it on; several give ranges."
        ),
    ] = None,
    profiles: Annotated[
        list[Path] | None,
        typer.Option("--profile", metavar="FILE.json", help="ONNX Runtime's profile of a run."),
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
        bool, typer.Option("--prepared", help="Constant weights are packed once.")
    ] = False,
    plain: Annotated[
        bool, typer.Option("--plain", help="Fold no bias, residual or activation into a layer.")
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
    cache: CacheOption = None,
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
    sizes = _read_dims(dims or [])
    _require_onnx()

    from tuner.cli.model_output import print_layers, print_tuned, print_written, title_of
    from tuner.locations import database_path
    from tuner.onnx.reader import Options, read_network

    runs = samples or [], profiles or []
    network = read_network(file, Options(batch, sizes, *runs, precision, prepared, plain))

    def write_shapes() -> None:
        if shapes_file is not None:
            from tuner.onnx.file import weight_files
            from tuner.onnx.network import write_shapes

            inputs = file, *weight_files(file), database_path(db), *runs[0], *runs[1]
            print_written(write_shapes(network.layers, shapes_file, *inputs))

    if only_list:
        write_shapes()
        print_layers(file, network, as_json)
        return

    from tuner.definition.constraints import Constraints
    from tuner.onnx.allowance import check_trials
    from tuner.onnx.tuning import ModelTuning, spaces_on
    from tuner.tuning.request import Request
    from tuner.tuning.session import Session

    request = Request(
        constraints=Constraints(portable, max_error, cache),
        budget=seconds,
        usual_budget=read_seconds(_BUDGET, "--budget"),
        trials=trials,
        seed=seed,
        limits=read_limits(timeout, cooldown, max_launch_ms),
        device=device,
        via=via,
        database=database_path(db),
    )
    if request.is_fleet:
        raise InputError("a model is tuned on one device; for all, use --list --write-shapes")
    target = request.target()
    spaces = spaces_on(target.description, network, request.constraints)
    check_trials(trials, len(spaces))
    write_shapes()
    with Session(target, list(spaces.values()), request.limits, request.database) as session:
        for text in (network.headline, *network.notes):
            note(text)
        tuning = ModelTuning(session)
        states = tuning.tune_layers(spaces, request.effort, started, watch_search)
        tuning.remember(file, title_of(file, network), network, states)
    print_tuned(file, network, states, time.monotonic() - started, as_json)
    if failed := [each for each in states if each.failure]:
        others = f", and {len(failed) - 1} more" * (len(failed) > 1)
        raise TunerError(f"{failed[0].failure} (the layer {failed[0].layer.name!r}{others})")


def _require_onnx() -> None:
    try:
        import onnx  # noqa: F401
    except ImportError as error:
        raise InputError(
            f"models need the onnx package ({error}); install the extra: pip install '.[onnx]'"
        ) from error


def _read_dims(texts: list[str]) -> dict[str, "int | Range"]:
    from tuner.definition.shape import Field

    dims: dict[str, int | Range] = {}
    for text in texts:
        name, _, given = (part.strip() for part in text.rpartition("="))
        try:
            size = Field(name).read_range(given) or int(Field(name).read(given))
        except InputError:
            name = ""
        if not name:
            raise InputError(
                f"cannot read --dim {text!r}; write it as --dim height=224 or --dim tokens=1..512"
            )
        if dims.setdefault(name, size) != size:
            raise InputError(f"--dim gives {name!r} two sizes; remove one")
    return dims
