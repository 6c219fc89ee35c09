"""The command that tunes a whole model."""

import re
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from tuner.cli import completion
from tuner.cli.options import DEVICE_OPTIONS, JsonOption, read_request, request_options
from tuner.cli.output import note
from tuner.errors import InputError
from tuner.locations import database_path

_LARGEST_BATCH = 2**31 - 1
_SEARCH_OPTIONS = ("budget", "trials", "seed", "portable", "max_error", "cache", "cluster")


@request_options(*DEVICE_OPTIONS, *_SEARCH_OPTIONS, "cooldown", "db")
def model(
    file: Annotated[Path, typer.Argument(metavar="FILE.onnx", help="The model.")],
    batch: Annotated[
        int | None,
        typer.Option(min=1, max=_LARGEST_BATCH, metavar="N", help="By default the model's, or 1."),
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
            "--sample", metavar="FILE.npz", help="Inputs that set its sizes; several give ranges."
        ),
    ] = None,
    profiles: Annotated[
        list[Path] | None,
        typer.Option("--profile", metavar="FILE.json", help="ONNX Runtime's profile of a run."),
    ] = None,
    precision: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Tune in this number format instead of the model's.",
            autocompletion=lambda: completion.MODEL_PRECISIONS,
        ),
    ] = None,
    prepared: Annotated[
        bool, typer.Option("--prepared", help="Tune for weights that are packed once.")
    ] = False,
    plain: Annotated[
        bool, typer.Option("--plain", help="Fuse no bias, residual or activation into a layer.")
    ] = False,
    only_list: Annotated[
        bool, typer.Option("--list", help="List the layers, and tune nothing.")
    ] = False,
    shapes_file: Annotated[
        Path | None,
        typer.Option("--write-shapes", metavar="FILE.csv", help="Write the layers for --shapes."),
    ] = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Tune the convolutions and matrix products of an ONNX model."""
    request = read_request(options)
    from tuner import campaigns
    from tuner.cli.model_output import print_layers, print_tuned, print_written
    from tuner.cli.tuning_output import campaign_display
    from tuner.onnx.network import Network, write_shapes

    samples, profiles = samples or [], profiles or []
    network = campaigns.read_model(
        file,
        batch=batch,
        dims=_read_dims(dims or []),
        samples=samples,
        profiles=profiles,
        precision=precision,
        prepared=prepared,
        plain=plain,
    )

    def write_layers(listed: Network) -> None:
        from tuner.onnx.file import weight_files

        if shapes_file is not None:
            inputs = [file, *weight_files(file), database_path(request.db), *samples, *profiles]
            print_written(write_shapes(listed.layers, shapes_file, *inputs))

    def announce(listed: Network) -> None:
        write_layers(listed)
        for text in (listed.headline, *listed.notes):
            note(text)

    if only_list:
        write_layers(network)
        print_layers(file, network, as_json)
        return
    with campaign_display() as display:
        report, models = campaigns.tune_network(file, network, request, display, announce)
    seconds = time.monotonic() - request.started
    print_tuned(file, models, seconds, as_json, is_fleet=request.is_fleet)
    for warning in report.warnings:
        note(warning)
    report.raise_failures()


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
