"""Errors whose message is one line for the user: the cause, then the fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class TunerError(Exception):
    """The work failed."""

    exit_code = 1


class InputError(TunerError, ValueError):
    """An argument, a definition or a file cannot be used as it is."""

    exit_code = 2


class NoDeviceError(TunerError):
    """There is no OpenCL device, or it has stopped working."""

    exit_code = 3


class NoWinnerError(TunerError):
    """No candidate passed."""


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    choices = [str(choice) for choice in known]
    close = get_close_matches(str(name), choices, n=1)
    guess = f" (did you mean {close[0]}?)" if close else ""
    return InputError(f"unknown {kind} {name!r}{guess}; choose from: {', '.join(choices)}")


def first_error(log: str) -> str:
    lines = [line.strip() for line in log.splitlines() if line.strip()] or ["no message"]
    return next((line for line in lines if "error" in line.lower()), lines[0])


def error_lines(log: str) -> list[str]:
    """A compiler's errors, each once."""
    lines = (line.strip() for line in log.splitlines() if "error:" in line.lower())
    return list(dict.fromkeys(lines)) or [first_error(log)]


def all_errors(log: str) -> str:
    return " | ".join(error_lines(log))
