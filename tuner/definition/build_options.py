"""Passes a configuration's values and a shape's sizes to a source, as macros."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from tuner.definition.sizes import Size
from tuner.errors import InputError
from tuner.source.macros import NAME, may_read

_VALUE = re.compile(r"[A-Za-z0-9_.,+\-*/%()<>=!?:&|^~\[\]]+")


def prelude(values: Mapping[str, object]) -> str:
    """`#define` lines to put before a loaded source. Unlike `-D`, they take spaces and quotes."""
    lines = ['#line 1 "defines"'] if values else []
    for name, value in values.items():
        text = "" if value is None else _text(value)
        if not re.fullmatch(rf"{NAME.pattern}(\([\w, .]*\))?", name):
            raise _no_name(name)
        if re.search(r"[\n\r\0]|\\\s*$", text):
            raise InputError(f"the value of {name} runs over one line; write it on one")
        lines.append(f"#define {name} {text}")
    return "".join(f"{line}\n" for line in lines)


class SizeMacro(str):
    """A `-D` option whose value is only known at launch."""

    size: Size


def defines(values: Mapping[str, object], source: str | None = None) -> tuple[str, ...]:
    """`-D` options. A value that a driver could read as a second option is refused.

    Given the `source`, names that it never reads are left out: they then share one build.
    """
    if source is not None:
        values = {name: value for name, value in values.items() if may_read(source, name)}
    return tuple([_option(name, value) for name, value in values.items()])


def split_macros(
    values: Mapping[str, object], source: str, options: Sequence[str] = ()
) -> tuple[str, tuple[str, ...]]:
    """A `prelude` with the values that `-D` cannot pass, and `-D` options for the others.

    Values that neither the source nor a macro in `options` reads are left out.
    """
    texts = source, " ".join(each.partition("=")[2] for each in options)
    read = {n: _macro_text(v) for n, v in values.items() if any(may_read(t, n) for t in texts)}
    # A value that looks like a build option is a mistake, which `defines` names.
    awkward = {n: t for n, t in read.items() if not (_VALUE.fullmatch(t) or re.search(r" -\w", t))}
    return prelude(awkward), defines({n: t for n, t in read.items() if n not in awkward})


def _option(name: str, value: object) -> str:
    if not isinstance(value, Size):
        return _define(name, _text(value))
    option = SizeMacro(_define(name, "sizes"))
    option.size = value
    return option


def _no_name(name: str) -> InputError:
    return InputError(f"{name!r} cannot be a macro's name; use letters, digits and _")


def _macro_text(value: object) -> str:
    if isinstance(value, list | tuple) and len(value) > 1:
        return f"({','.join(map(_macro_text, value))})"
    return _text(value)


def _text(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)


@lru_cache(maxsize=4096)
def _define(name: str, text: str) -> str:
    if not NAME.fullmatch(name):
        raise _no_name(name)
    if not _VALUE.fullmatch(text):
        raise InputError(
            f"{name}={text!r} cannot be passed with -D; leave out spaces, quotes and "
            "backslashes, or pass a number and choose with #if"
        )
    return f"-D{name}={text}"
