"""Turns an exception in a user's definition into one line that names its file and line."""

import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from tuner.definition.kernel import Kernel, Tolerance, Work
from tuner.definition.parameters import UnsetParameterError
from tuner.definition.plan import Plan
from tuner.errors import InputError, TunerError
from tuner.locations import PACKAGE

_RESULTS: dict[str, type] = {
    "arrays": Mapping,
    "inputs": Mapping,
    "reference": Mapping,
    "plan": Plan,
    "tolerance": Tolerance,
    "work": Work,
}
_LISTS = ("algorithms", "parameters", "rules")


def guarded(kernel: Kernel, origin: str) -> Kernel:
    """The same definition, whose functions raise only TunerError. `origin` says where it is."""
    try:
        safe: Kernel = _guarded(kernel, origin)
    except TypeError as error:
        raise InputError(
            f"{origin}: algorithms, parameters and rules must be lists of Algorithm, Parameter "
            "and Rule; correct the definition"
        ) from error
    return safe


def user_error(error: BaseException, origin: str) -> InputError:
    where, what = _place(error, origin), str(error)
    if isinstance(error, TunerError):
        return InputError(f"{where}: {what}")
    if isinstance(error, SyntaxError) and error.filename:
        where, what = f"{error.filename}, line {error.lineno}", error.msg
    return InputError(f"{where}: {type(error).__name__}: {what}; correct the definition")


def _place(error: BaseException, origin: str) -> str:
    """The innermost line that is the user's, rather than ours or a library's."""
    paths = sysconfig.get_paths()
    libraries = (paths["stdlib"], paths["purelib"], paths["platlib"])
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith("<frozen")
        and not Path(frame.filename).is_relative_to(PACKAGE)
    ]
    own = [f for f in frames if Path(f.filename).is_file() and not f.filename.startswith(libraries)]
    return next((f"{f.filename}, line {f.lineno}" for f in (*own[-1:], *frames)), origin)


def _guarded(part: Any, origin: str) -> Any:
    changes: dict[str, Any] = {}
    for field in fields(part):
        value = getattr(part, field.name)
        if field.name in _LISTS:
            changes[field.name] = [_guarded(each, origin) for each in value]
        elif callable(value):
            changes[field.name] = _function(value, field.name, origin)
    return replace(part, **changes)


def _function(function: Callable[..., Any], member: str, origin: str) -> Callable[..., Any]:
    wanted = _RESULTS.get(member, object)

    def call(*args: Any) -> Any:
        try:
            result = function(*args)
            result = list(result) if isinstance(result, Iterator) else result
            result = bool(result) if member == "holds" else result
        except UnsetParameterError as error:
            # This is also how a grid learns which parameters a rule reads, so the type stays.
            error.args = (f"{_place(error, origin)}: {error}",)
            raise
        except (TunerError, MemoryError):
            raise
        except Exception as error:
            raise user_error(error, f"{origin}, {member}") from error
        if not isinstance(result, wanted):
            code = getattr(function, "__code__", None)
            where = f"{code.co_filename}, line {code.co_firstlineno}" if code else origin
            kind = "dictionary" if wanted is Mapping else wanted.__name__
            raise InputError(f"{where}: {member} gives {type(result).__name__}; return a {kind}")
        return result

    return call
