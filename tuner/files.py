"""Reading and writing the user's files, with one-line errors and no half-written results."""

import os
from pathlib import Path

from tuner.errors import InputError


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace `path` in one step, so that readers see the old content or the new."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():  # /dev/stdout or a pipe must not be replaced
            path.write_bytes(data)
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
        try:
            draft.write_bytes(data)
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
    """UTF-8, or UTF-16 with a byte-order mark. Other encodings keep their ASCII part."""
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return data.decode(encoding, errors="replace").replace("\r\n", "\n").replace("\r", "\n")
