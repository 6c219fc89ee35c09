"""Reading and writing the user's files, with one-line errors and no half-written results."""

import io
import json
import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from tuner.errors import InputError


def write_atomically(
    path: Path, content: str | bytes | Iterable[str], *, executable: bool = False
) -> None:
    """Replace `path` in one step, so that readers see the old content or the new.

    A file that is replaced keeps its permissions. A command calls `refuse_overwrite` first.
    """
    pieces = [content] if isinstance(content, str | bytes) else content
    data = (each.encode() if isinstance(each, str) else each for each in pieces)
    try:
        if path.exists() and not path.is_file():  # /dev/stdout or a pipe must not be replaced
            with path.open("wb") as file:
                file.writelines(data)
            return
        path = Path(os.path.realpath(path))
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
        is_replaced = path.exists()
        # The draft of a replacement is private until it has the old file's permissions.
        usual = 0o777 if executable else 0o666
        mode = 0o600 if is_replaced else usual
        try:
            with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
                file.writelines(data)
            if is_replaced:
                _copy_permissions(path, draft, stat.S_IXUSR if executable else 0)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another path") from error


def _copy_permissions(old: Path, new: Path, added: int) -> None:
    before = old.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):  # only root may give a file away, and only members to a group
            os.chown(new, -1, before.st_gid)
            os.chown(new, before.st_uid, -1)
    mode = stat.S_IMODE(before.st_mode) | added
    if new.stat().st_gid == before.st_gid:
        shutil.copystat(old, new)  # for its access control list
        os.utime(new)
    else:
        mode &= ~stat.S_IRWXG  # those rights were another group's
    new.chmod(mode)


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
