"""Finds the files in folders, and unpacks zips and gzips in memory, within limits."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from tuner.errors import InputError
from tuner.files import read_bytes
from tuner.formats.json_text import MAX_BYTES

MAX_MEMBERS = 10_000
_SUFFIXES = (".json", ".gz", ".zip")
GZIP = b"\x1f\x8b\x08"
_ZIP = b"PK\x03\x04"
_EMPTY_ZIP = b"PK\x05\x06"
_ZIP_ENTRY = b"PK\x01\x02"
_DAMAGE = (OSError, EOFError, ValueError, NotImplementedError, zlib.error, zipfile.BadZipFile)


def files_in(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if _is_wanted(path.relative_to(folder).as_posix()))
    return sorted(path for path in found if path.is_file())


def is_packed(data: bytes) -> bool:
    return data.startswith((GZIP, _ZIP, _EMPTY_ZIP))


def unpack(path: Path) -> list[tuple[str, bytes]]:
    """Each member's name and content; a file that is no zip goes by its own name."""
    data, name = read_bytes(path, MAX_BYTES), str(path)
    if not data.startswith((_ZIP, _EMPTY_ZIP)):
        return [(name, gunzipped(data, name, MAX_BYTES))]
    with _unpacking(name):
        return _unzip(data, name)


@contextmanager
def _unpacking(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{name} is a damaged archive ({error}); fetch it again") from error


def _unzip(data: bytes, name: str) -> list[tuple[str, bytes]]:
    _check_count(data, _ZIP_ENTRY, name)
    members, room = [], MAX_BYTES
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = [each for each in archive.infolist() if _is_wanted(each.filename)]
        if sum(each.file_size for each in entries) > room:
            raise _too_large(name)
        for entry in sorted(entries, key=lambda each: each.filename):
            # Only these two methods can be stopped at a size.
            if entry.flag_bits & 1 or entry.compress_type > zipfile.ZIP_DEFLATED:
                raise InputError(f"{name} is encrypted or not deflated; unpack it first")
            with archive.open(entry) as member:
                content = gunzipped(member.read(entry.file_size + 1), name, room, MAX_BYTES)
            room -= len(content)
            if room < 0:
                raise _too_large(name)
            members.append((f"{name}/{entry.filename}", content))
    return members


def gunzipped(data: bytes, name: str, room: int, limit: int = 0) -> bytes:
    """`room` is what is left of `limit`, if that is shared with other files."""
    if not data.startswith(GZIP):
        return data
    _check_count(data, GZIP, name)
    with _unpacking(name), gzip.open(io.BytesIO(data)) as file:
        content = file.read(room + 1)
    if len(content) > room:
        raise _too_large(name, limit or room)
    return content


def _check_count(data: bytes, mark: bytes, name: str) -> None:
    """Counts the members' signatures, because listing a million members would take seconds."""
    if data.count(mark) > MAX_MEMBERS:
        raise InputError(f"{name} is over the limit of {MAX_MEMBERS:,} members; split it")


def _too_large(name: str, limit: int = MAX_BYTES) -> InputError:
    return InputError(f"{name} unpacks past the limit of {limit >> 20} MB; split it")


def _is_wanted(relative: str) -> bool:
    """Hidden files include the `._` twins that macOS adds."""
    parts = PurePosixPath(relative.replace("\\", "/")).parts
    hidden = any(part.startswith(".") and part != ".." for part in parts)
    return relative.lower().endswith(_SUFFIXES) and not hidden
