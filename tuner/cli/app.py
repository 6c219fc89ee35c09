"""Dispatches a command line, and turns each failure into one line and an exit code."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from tuner.cli import (
    building,
    catalogue,
    completion,
    definitions,
    explaining,
    exporting,
    gating,
    maintenance,
    model,
    recording,
    show,
    simulating,
    tuning,
)
from tuner.errors import InputError, TunerError
from tuner.version import __version__

_INTERRUPTED = 130
_TUNE = "run"
_COMMANDS: dict[str, Callable[..., None]] = {
    _TUNE: tuning.run,
    "model": model.model,
    "record": recording.record,
    "apply": recording.apply,
    "devices": catalogue.devices,
    "kernels": catalogue.kernels,
    "new": definitions.new,
    "space": catalogue.space,
    "verify": definitions.verify,
    "explain": explaining.explain,
    "simulate": simulating.simulate,
    "show": show.show,
    "export": exporting.export,
    "report": exporting.report,
    "baseline": gating.baseline,
    "check": gating.check,
    "refresh": tuning.refresh,
    "import": maintenance.import_files,
    "merge": maintenance.merge,
    "prune": maintenance.prune,
    "build-worker": building.build_worker,
}
_OWN_OPTIONS = ("-h", "--help", "--version", "--install-completion", "--show-completion")


def _command_first(words: Sequence[str]) -> list[str]:
    """Spells out `tune KERNEL`, `tune help show` and `tune --db x.db show`."""
    rest = list(words)
    if not rest or rest[0] in (*_COMMANDS, *_OWN_OPTIONS):
        return rest
    if rest[0] == "help":
        return _command_first([*rest[1:2], "--help"])
    command = next((word for word in rest if word in _COMMANDS), None)
    if command is None or not rest[0].startswith("-"):
        return [_TUNE, *rest]
    rest.remove(command)
    return [command, *rest]


class _Commands(TyperGroup):
    """Completion does not pass through `main`, so it learns of `tune KERNEL` here."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _command_first(args))

    def shell_complete(self, ctx: Any, incomplete: str) -> list[Any]:
        kernel = self.commands[_TUNE].params[0]
        kernels = [] if incomplete.startswith("-") else kernel.shell_complete(ctx, incomplete)
        return super().shell_complete(ctx, incomplete) + kernels


app = typer.Typer(
    cls=_Commands,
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
    given = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    words = _command_first(given)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.formatwarning = lambda message, *_, **__: f"tune: warning: {message}\n"
    sys.stdout = sys.stdout or io.StringIO()  # Python has None where the shell has closed it
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="replace")  # a device's name need not fit the terminal's encoding
    try:
        if words[:2] == [_TUNE, given[0]]:
            _refuse_misspelt_command(given[0])
        with completion.whole_bash_words():
            code = app(words, prog_name="tune", standalone_mode=False) or 0
        sys.stdout.flush()
    except TunerError as error:
        _fail(str(error), error.exit_code)
    except typer.TyperException as error:
        command = f"tune {words[0]}" if words[0] in _COMMANDS else "tune"
        _fail(f"{error.format_message().rstrip('.')}; see {command} --help", 2)
    except MemoryError:
        _fail("this machine ran out of memory; use a smaller shape", 1)
    except (KeyboardInterrupt, typer.Abort):
        code = _INTERRUPTED
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # exit flushes stdout again
        if not isinstance(error, BrokenPipeError):
            doing = f"use {error.filename}" if error.filename else "write the output"
            _fail(f"cannot {doing}: {error.strerror or error}; check the disk, or use another", 2)
        code = 1
    if code == _INTERRUPTED:
        _fail("interrupted; finished trials are stored, and the same command resumes", code)
    sys.exit(code)


def _refuse_misspelt_command(word: str) -> None:
    close = get_close_matches(word, _COMMANDS, n=1, cutoff=0.75)
    if close and word.replace("-", "").isalpha() and word[0] != "-":
        from tuner.definition.registry import builtin_kernel, registered_kernel

        if not (builtin_kernel(word.lower()) or registered_kernel(word)):
            raise InputError(
                f"unknown command or kernel {word!r} (did you mean {close[0]}?); see tune --help"
            )


def _fail(message: str, code: int) -> NoReturn:
    print(f"tune: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(code)
