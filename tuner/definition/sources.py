"""OpenCL source text: loading it with its includes, its build options, and its hashes."""

import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from tuner.errors import InputError
from tuner.files import decode_text, read_bytes
from tuner.locations import bundled

_MAX_SOURCE_BYTES = 16 << 20
_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"')
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//(?:\\\n|[^\n])*|/\*.*?\*/', re.DOTALL)
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_VALUE = re.compile(r"[A-Za-z0-9_.,+\-*/%()<>=!?:&|^~\[\]]+")


def load_source(file: str | Path) -> str:
    """A file's text with each `#include "..."` written out, so that a plan stands alone.

    A string names one of the bundled kernel files; a `Path` is any file.
    """
    return _bundled_source(file) if isinstance(file, str) else _expand(file, ())


def defines(values: Mapping[str, object]) -> tuple[str, ...]:
    """`-D` options. A value that a driver could read as a second option is refused."""
    return tuple([_define(n, str(int(v) if isinstance(v, bool) else v)) for n, v in values.items()])


@lru_cache(maxsize=4096)
def _define(name: str, text: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot be a macro's name; use letters, digits and _")
    if not _VALUE.fullmatch(text):
        raise InputError(
            f"{name}={text!r} cannot be passed with -D; leave out spaces, quotes and "
            "backslashes, or pass a number and choose with #if"
        )
    return f"-D{name}={text}"


@lru_cache(maxsize=256)
def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@lru_cache(maxsize=256)
def code_hash(source: str) -> str:
    """A hash that comments, blank lines and indentation do not change."""
    code = _STRING_OR_COMMENT.sub(lambda match: match[1] or " ", source)
    lines = (line.strip() for line in code.splitlines())
    return text_hash("\n".join(line for line in lines if line and not line.startswith("#line")))


@lru_cache(maxsize=256)
def _bundled_source(name: str) -> str:
    return _expand(bundled("kernels") / name, ())


def _expand(path: Path, including: tuple[Path, ...]) -> str:
    # `#line` keeps compiler messages pointing at the file and line that the author sees.
    label = re.sub(r'["\\\n]', "_", path.name)
    lines = [f'#line 1 "{label}"']
    chain = (*including, path.resolve())
    for number, line in enumerate(decode_text(read_bytes(path, _MAX_SOURCE_BYTES)).split("\n"), 1):
        match = _INCLUDE.match(line)
        header = _find_header(match[1], path.parent) if match else None
        if header is None:
            lines.append(line)  # a missing header may sit in a dead #if: the compiler decides
        elif header.resolve() in chain:
            lines.append("")
        else:
            lines += [_expand(header, chain), f'#line {number + 1} "{label}"']
    return "\n".join(lines)


def _find_header(name: str, folder: Path) -> Path | None:
    return next((p for p in (folder / name, bundled("kernels") / name) if p.is_file()), None)
