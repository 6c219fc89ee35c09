"""Reading and writing the user's files, with one-line errors and no half-written results."""

import io
import json
import os
from collections.abc import Iterable
from pathlib import Path

from tuner.errors import InputError


def write_atomically(path: Path, content: str | bytes | Iterable[str]) -> None:
    """Replace `path` in one step, so that readers see the old content or the new."""

    def write(target: Path) -> None:
        pieces = [content] if isinstance(content, str | bytes) else content
        with target.open("wb") as file:
            file.writelines(each.encode() if isinstance(each, str) else each for each in pieces)

    try:
        if path.exists() and not path.is_file():  # /dev/stdout or a pipe must not be replaced
            write(path)
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
        try:
            write(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another path") from error


def refuse_same_file(output: Path | None, *inputs: Path | None) -> None:
    for path in inputs:
        if output and path and output.exists() and path.exists() and output.samefile(path):
            raise InputError(f"{output} is read by this command itself; write to another file")


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    if len(data) > limit:
        raise InputError(f"{path} is over the limit of {limit >> 20} MB; split it")
    return data


def decode_text(data: bytes) -> str:
    """UTF-8 or UTF-16, with any line ends. Other encodings keep their ASCII part."""
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors="replace").read()


def strict_json(value: object, indent: int | None = None) -> str:
    """JSON has no infinity or NaN, so they become the texts "Infinity", "-Infinity" and "NaN"."""
    try:
        return json.dumps(value, allow_nan=False, indent=indent)
    except ValueError:
        return json.dumps(json.loads(json.dumps(value), parse_constant=str), indent=indent)
