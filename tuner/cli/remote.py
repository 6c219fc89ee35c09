"""The options for far and delicate devices, and the command that builds their worker."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli.options import DbOption, JsonOption, read_seconds
from tuner.cli.output import print_json

if TYPE_CHECKING:
    from tuner.measure.workers import Limits

ViaOption = Annotated[
    str | None,
    typer.Option("--via", metavar="COMMAND", help="Use the devices of the worker that it starts."),
]
CooldownOption = Annotated[
    str | None,
    typer.Option("--cooldown", metavar="TIME", help="Pause this long when the device throttles."),
]
MaxLaunchOption = Annotated[
    float | None,
    typer.Option("--max-launch-ms", metavar="MS", help="Reject a candidate with a longer launch."),
]


def read_limits(
    timeout: str, cooldown: str | None, launch_ms: float | None, printf: bool = False
) -> "Limits":
    from tuner.measure.workers import Limits

    pause = None if cooldown is None else read_seconds(cooldown, "--cooldown")
    return Limits.of(read_seconds(timeout, "--timeout"), None, pause, launch_ms, printf)


def build_worker(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="PATH", help="A file, or a folder for it.")
    ] = Path(),
    toolchain: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CMake toolchain file, to cross-compile.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("-D", metavar="NAME=VALUE", help="A CMake variable; may be repeated."),
    ] = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Build tune-worker, for devices that have no Python."""
    from tuner.measure import remote
    from tuner.runtime.overwriting import refuse_overwrite

    refuse_overwrite(output / "tune-worker" if output.is_dir() else output, toolchain, db)
    path = remote.build_worker(output, toolchain, settings or ())
    if as_json:
        print_json({"path": str(path)})
    else:
        print(f"wrote {path}; copy it to the device, then: tune devices --via 'ssh HOST PATH'")
