"""`tune build-worker`."""

from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.options import DbOption, JsonOption
from tuner.cli.output import print_answer


def build_worker(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="PATH", help="A file, or a folder for it.")
    ] = Path(),
    toolchain: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CMake toolchain file, to cross-compile.")
    ] = None,
    variables: Annotated[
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
    path = remote.build_worker(output, toolchain, variables or ())
    advice = "copy it to the device, then: tune devices --via 'ssh HOST PATH'"
    print_answer(as_json, {"path": str(path)}, f"wrote {path}; {advice}")
