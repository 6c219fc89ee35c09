"""Dispatches a command line, and turns each failure into one line and an exit code."""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, NoReturn

import typer

from tuner import __version__
from tuner.cli import (
    catalogue,
    exporting,
    gating,
    model,
    records,
    refreshing,
    remote,
    reporting,
    simulating,
    starting,
    tuning,
    upkeep,
    verifying,
)
from tuner.errors import TunerError

_INTERRUPTED = 130
_TUNE = "run"
_COMMANDS: dict[str, Callable[..., None]] = {
    _TUNE: tuning.run,
    "model": model.model,
    "devices": catalogue.devices,
    "kernels": catalogue.kernels,
    "new": starting.new,
    "space": catalogue.space,
    "verify": verifying.verify,
    "simulate": simulating.simulate,
    "show": records.show,
    "export": exporting.export,
    "report": reporting.report,
    "baseline": gating.baseline,
    "check": gating.check,
    "refresh": refreshing.refresh,
    "import": upkeep.import_files,
    "merge": upkeep.merge,
    "prune": upkeep.prune,
    "build-worker": remote.build_worker,
}
_OWN_OPTIONS = ("-h", "--help", "--version", "--install-completion", "--show-completion")

app = typer.Typer(
    rich_markup_mode=None,  # rich alone takes longer to import than the rest of `tune --help`
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _name, _command in _COMMANDS.items():
    app.command(_name)(_command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"opencl-tuner {__version__}")
        raise typer.Exit


@app.callback()
def _tune(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Tunes OpenCL kernels and stores the verified winners.

    Start with: tune convgemm --device 0

    `tune KERNEL` is short for `tune run KERNEL`; `tune run --help` lists its options.
    """


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if words[0] not in (*_COMMANDS, *_OWN_OPTIONS):
        # Options may stand before the command, as in `tune --db x.db show`.
        command = next((word for word in words if word in _COMMANDS), None)
        if command and words[0].startswith("-"):
            words.remove(command)
            words.insert(0, command)
        else:
            words.insert(0, _TUNE)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="replace")  # a device's name need not fit the terminal's encoding
    try:
        code = app(words, prog_name="tune", standalone_mode=False) or 0
        sys.stdout.flush()
    except TunerError as error:
        _fail(str(error), error.exit_code)
    except typer.TyperException as error:
        _fail(f"{error.format_message().rstrip('.')}; see tune {words[0]} --help", 2)
    except MemoryError:
        _fail("this machine ran out of memory; use a smaller shape", 1)
    except (KeyboardInterrupt, typer.Abort):
        code = _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 1
    if code == _INTERRUPTED:
        _fail("interrupted; finished trials are stored, and the same command resumes", code)
    sys.exit(code)


def _fail(message: str, code: int) -> NoReturn:
    print(f"tune: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(code)
