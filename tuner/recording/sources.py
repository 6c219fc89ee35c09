"""Makes one source that needs no files from the layer's description of a program."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tuner.errors import TunerError
from tuner.files import decode_text, write_atomically
from tuner.recording.logs import as_bytes
from tuner.source.freedom import may_have_variables
from tuner.source.includes import written_out
from tuner.source.macros import NAME, all_macros, code_of

_INCLUDE_OPTION = re.compile(r"""(?<!\S)(?:-I\s*(?:"[^"]*"|'[^']*'|\S)+|"-I[^"]*")""")
_LINKERS_OWN = ("-create-library", "-enable-link-options")


class UnrecordableError(TunerError):
    """Its message completes the words "not recorded"."""


def source_and_options(program: Mapping[str, Any]) -> tuple[str, list[str]]:
    """Linked parts are joined, if none of them can change the meaning of another."""
    parts = [(_with_headers(each), _flags(each)) for each in _parts(program)]
    source, flags = parts[0] if len(parts) == 1 else _joined(parts)
    flags += [each for each in _link_flags(program) if each not in (*flags, *_LINKERS_OWN)]
    if may_have_variables(source, flags):  # a winner is a program of its own, with its own copies
        raise UnrecordableError("its program has global variables")
    return source, flags


def _parts(program: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    if "parts" not in program:
        yield program
    for part in program.get("parts", ()):
        yield from _parts(part)


def _link_flags(program: Mapping[str, Any]) -> list[str]:
    inner = [flag for part in program.get("parts", ()) for flag in _link_flags(part)]
    return inner + _flags(program) if "parts" in program else []


def _flags(program: Mapping[str, Any]) -> list[str]:
    options = _INCLUDE_OPTION.sub(" ", as_bytes(program["options"]).decode(errors="replace"))
    return re.sub(r"(^|\s)-D\s+", " -D", options).split()


def _joined(parts: list[tuple[str, list[str]]]) -> tuple[str, list[str]]:
    shared = [flag for flag in parts[0][1] if all(flag in flags for _, flags in parts)]
    texts, earlier = [], set[tuple[str, str]]()
    for source, flags in parts:
        own = [flag for flag in flags if flag not in shared]
        if not all(re.fullmatch(r"-D\w+(=[^\"']*)?", flag) for flag in own):
            raise UnrecordableError("its linked parts were compiled with different options")
        lines = (
            f"#define {flag[2:].replace('=', ' ', 1) if '=' in flag else flag[2:] + ' 1'}\n"
            for flag in own
        )
        texts.append("".join(lines) + source)
        code = code_of(texts[-1])
        macros, words = set(all_macros(code)), set(NAME.findall(code))
        if clashes := {name for name, _ in earlier - macros} & words:
            raise UnrecordableError(f"its linked parts differ in the macro {min(clashes)}")
        earlier |= macros
    return "\n\n".join(texts), shared


def _with_headers(part: Mapping[str, Any]) -> str:
    """The program may have changed or removed its headers since, so the layer's copies count."""
    with TemporaryDirectory() as scratch:

        def copy_of(path: str, under: str = "files") -> Path:
            inside = os.path.normpath(os.sep + os.fsdecode(as_bytes(path)))
            return Path(scratch, under, inside.lstrip(os.sep))

        folders = list(map(copy_of, part["folders"]))
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        for path, text in part["headers"].items():
            write_atomically(copy_of(path), as_bytes(text))
        for name, text in part["given"].items():
            write_atomically(copy_of(name, "given"), as_bytes(text))
        # Those that were passed to clCompileProgram come first, also for a name in <>.
        given = [Path(scratch, "given")] * 2 if part["given"] else []
        return written_out(decode_text(as_bytes(part["source"])), [*given, *folders])
