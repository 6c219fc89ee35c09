"""The database as a file: how it is opened and recognised, and what its failures mean."""

import math
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from tuner.errors import InputError, TunerError

APPLICATION_ID = 0x4F434C54  # "OCLT"
SCHEMA_VERSION = 2
"""Kept in `PRAGMA user_version`. It rises only with a migration that shuts older programs out."""
REVISION = "0006"
"""The newest migration."""
LOCK_WAIT_SECONDS = 30.0
_OLDEST_SQLITE = (3, 25)  # for window functions; upserts need 3.24
# How a database, a rollback journal and a write-ahead log begin.
_SIGNATURES = (b"SQLite format 3\0", bytes.fromhex("d9d505f920a163d7"), bytes.fromhex("377f06"))
_changes = 0


def changes() -> int:
    """Grows whenever this process changes what lookups answer, so that their caches can tell."""
    return _changes


def count_change() -> None:
    global _changes
    _changes += 1


def _by_sizes(shape: object) -> str:
    """Sorts shapes by their other fields, and then by their ranges."""
    ranges = re.compile(r"([0-9]+)\.\.[0-9]+")
    lows = (low.zfill(10) for low in ranges.findall(str(shape)))
    return " ".join((ranges.sub("", str(shape)), *lows, str(shape)))


def _volume(shape: object) -> float:
    return math.prod(max(1.0, float(each)) for each in re.findall(r":([0-9]+)[,}]", str(shape)))


def connect(path: Path, *, create: bool) -> sqlite3.Connection:
    """Transactions are the caller's to begin.

    Readers too ask for `rw`: only then can SQLite undo a killed writer's half-done commit. It
    falls back to reading where the file is write-protected.
    """
    # `as_uri` imports an HTTP client, and makes a Windows share a host, which SQLite refuses.
    location = quote(os.fsencode(path.absolute().as_posix().removeprefix("/")), safe="/:")
    uri = f"file:///{location}?mode={'rwc' if create else 'rw'}"
    connection = sqlite3.connect(
        uri, uri=True, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
    )
    connection.create_function("by_sizes", 1, _by_sizes)
    connection.create_function("volume", 1, _volume)
    connection.execute("PRAGMA foreign_keys = ON")
    return connection


def belongs_to_database(path: Path) -> bool:
    """Whether it is an SQLite file of any program, or has the name of one's journal."""
    target = os.path.realpath(path)
    for file in map(Path, {target, re.sub("-(journal|wal|shm)$", "", target)}):
        if file.is_file():
            with file.open("rb") as opened:
                if opened.read(16).startswith(_SIGNATURES):
                    return True
    return False


def is_tuning_database(content: bytes) -> bool:
    return content.startswith(_SIGNATURES[0]) and content[68:72] == APPLICATION_ID.to_bytes(4)


def schema_version(connection: sqlite3.Connection, path: Path) -> int:
    """0 for an empty file. Call it in a transaction, so that no writer is changing the file."""
    (tables,) = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
    application, version, page_size = (
        int(connection.execute(f"PRAGMA {name}").fetchone()[0])
        for name in ("application_id", "user_version", "page_size")
    )
    if path.stat().st_size % page_size:  # SQLite itself notices only whole missing pages
        raise damaged(path)
    if application != APPLICATION_ID and (application or version or tables):
        raise InputError(f"{path} is another program's SQLite file; choose another with --db")
    if version > SCHEMA_VERSION:
        raise InputError(
            f"{path} has schema {version}, and this opencl-tuner reads up to {SCHEMA_VERSION}; "
            "upgrade it, or choose another file with --db"
        )
    return version


def explain(error: BaseException, path: Path) -> TunerError:
    """One line for an error of SQLite or of the system."""
    if isinstance(error, UnicodeEncodeError):
        return InputError(f"SQLite takes only UTF-8, which {error.object!a:.200} is not; rename it")
    code = getattr(error, "sqlite_errorcode", 0)
    match code:
        case sqlite3.SQLITE_ERROR if _lacks_feature(error):
            return TunerError(
                f"Python's SQLite {sqlite3.sqlite_version} cannot do this ({error}); use a Python "
                f"with SQLite {'.'.join(map(str, _OLDEST_SQLITE))} or later and its JSON functions"
            )
        case sqlite3.SQLITE_IOERR_LOCK | sqlite3.SQLITE_IOERR_RDLOCK:
            return InputError(
                f"the file system of {path} cannot lock files, as some network folders cannot; "
                "choose a file on a local disk with --db"
            )
        case sqlite3.SQLITE_READONLY_DBMOVED:
            return TunerError(f"{path} was moved or deleted while in use; run the command again")
        case sqlite3.SQLITE_READONLY_ROLLBACK:
            return InputError(
                f"{path} holds a half-done commit, and is read-only; run `tune show` on it as a "
                "user who may write it"
            )
        case sqlite3.SQLITE_READONLY_DIRECTORY:
            return InputError(
                f"the folder of {path} is read-only, and SQLite must write there even to read a "
                "file in WAL mode; copy it to a writable folder"
            )
    if str(error).startswith(("Could not decode to UTF-8", "malformed JSON")):
        return damaged(path)
    match code & 0xFF:
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return TunerError(
                f"another process has kept {path} locked for {LOCK_WAIT_SECONDS:g} s; "
                "let it finish, or choose another file with --db"
            )
        case sqlite3.SQLITE_NOTADB | sqlite3.SQLITE_CORRUPT:
            return damaged(path)
        case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
            return TunerError(
                f"the disk of {path} is full or failing; free some space and run again "
                "(what was stored is kept)"
            )
        case sqlite3.SQLITE_READONLY:
            return read_only(path)
    cause = getattr(error, "strerror", None) or error
    return InputError(f"cannot use {path} as a database: {cause}; choose another file with --db")


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Around code that parses cells: SQLite keeps no checksum, so damage first shows there."""
    try:
        yield
    except TunerError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise damaged(path) from error


def read_only(path: Path) -> InputError:
    return InputError(f"{path} or its folder is read-only; choose a writable file with --db")


def _lacks_feature(error: BaseException) -> bool:
    """Before 3.38, the JSON functions are an option of SQLite's build."""
    lacks_json = re.match("no such (function|table): json_", str(error))
    return sqlite3.sqlite_version_info < _OLDEST_SQLITE or bool(lacks_json)


def damaged(path: Path) -> InputError:
    return InputError(
        f"{path} is truncated, damaged or not a tuning database; restore it from a copy, or "
        "choose another file with --db"
    )
