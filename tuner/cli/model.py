"""The command that tunes a whole model."""

import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli import completion
from tuner.cli.options import (
    CacheOption,
    ClusterOption,
    DbOption,
    DeviceOption,
    JsonOption,
    MaxErrorOption,
    PortableOption,
    SeedOption,
    TimeoutOption,
    read_optional_seconds,
    read_seconds,
)
from tuner.cli.output import campaign_display, note
from tuner.cli.remote import CooldownOption, MaxLaunchOption, ViaOption
from tuner.errors import InputError, TunerError
from tuner.locations import database_path

if TYPE_CHECKING:
    from tuner.onnx.network import Network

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
    cluster: ClusterOption = None,
    via: ViaOption = None,
    cooldown: CooldownOption = None,
    max_launch_ms: MaxLaunchOption = None,
    timeout: TimeoutOption = "30s",
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Tune the convolutions and matrix products of an ONNX model."""
    started = time.monotonic()
    from tuner import campaigns
    from tuner.cli.model_output import print_layers, print_tuned, print_written
    from tuner.tuning.request import Request

    request = Request(
        portable=portable,
        max_error=max_error,
        cache=cache,
        budget=read_optional_seconds(budget, "--budget"),
        trials=trials,
        seed=seed,
        timeout=read_seconds(timeout, "--timeout"),
        cooldown=read_optional_seconds(cooldown, "--cooldown"),
        max_launch_ms=max_launch_ms,
        device=device,
        via=via,
        cluster=cluster,
        db=db,
        started=started,
    )
    network = campaigns.read_model(
        file,
        batch=batch,
        dims=_read_dims(dims or []),
        samples=samples or [],
        profiles=profiles or [],
        precision=precision,
        prepared=prepared,
        plain=plain,
    )

    def write_shapes(listed: "Network") -> None:
        if shapes_file is not None:
            from tuner.onnx.file import weight_files
            from tuner.onnx.network import write_shapes

            inputs = [
                file,
                *weight_files(file),
                database_path(db),
                *(samples or []),
                *(profiles or []),
            ]
            print_written(write_shapes(listed.layers, shapes_file, *inputs))

    def announce(listed: "Network") -> None:
        write_shapes(listed)
        for text in (listed.headline, *listed.notes):
            note(text)

    if only_list:
        write_shapes(network)
        print_layers(file, network, as_json)
        return
    with campaign_display() as display:
        report, models = campaigns.tune_network(file, network, request, display, announce)
    print_tuned(file, models, time.monotonic() - started, as_json, is_fleet=request.is_fleet)
    for warning in report.warnings:
        note(warning)
    if failed := [state.failure for state in report.states if state.failure]:
        others = f", and {len(failed) - 1} more" if len(failed) > 1 else ""
        raise TunerError(f"{failed[0]}{others}")


def _read_dims(texts: list[str]) -> dict[str, str]:
    dims: dict[str, str] = {}
    for text in texts:
        name, _, size = (part.strip() for part in text.rpartition("="))
        if not name or not re.fullmatch(r"0*[1-9]\d*(\s*\.\.\s*\d+)?", size):
            raise InputError(
                f"cannot read --dim {text!r}; write it as --dim height=224 or --dim tokens=1..512"
            )
        if dims.setdefault(name, size) != size:
            raise InputError(f"--dim gives {name!r} two sizes; remove one")
    return dims
