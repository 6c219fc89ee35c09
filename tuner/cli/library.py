"""The option that names a CLBlast library."""

from pathlib import Path
from typing import Annotated

import typer

from tuner.errors import InputError

LibraryOption = Annotated[
    Path | None,
    typer.Option(
        "--library", metavar="FILE", help="A libclblast; else TUNER_CLBLAST, else the system's."
    ),
]


def use_library(path: Path | None, kernel: str) -> None:
    if path is not None:
        from tuner.clblast.families import family_of
        from tuner.clblast.library import choose_library

        if family_of(kernel.lower()) is None:
            raise InputError(f"--library is for clblast: kernels, not {kernel}; leave it out")
        choose_library(path)
