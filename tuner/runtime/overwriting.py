"""The guard that every command passes before it writes a file."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from tuner.definition.registry import kernel_in, trusted_files
from tuner.errors import InputError, TunerError
from tuner.locations import bundled, database_path, own_database_path, trusted_files_path
from tuner.runtime.definitions import is_stale, is_trusted
from tuner.store.file import belongs_to_database
from tuner.store.reader import Reader

_CODE_SUFFIXES = (".py", ".cl", ".clh", ".opencl")
_opened: ContextVar[set[Path] | None] = ContextVar("opened", default=None)


def refuse_overwrite(
    output: Path | None, *inputs: Path | None, kernels: Iterable[str | None] = ()
) -> None:
    """Raises InputError if `output` is a database, a definition, a source, or one of `inputs`.

    An input that is a definition, or a database that names some, protects their sources too.
    Those of `kernels` that name a file are inputs as well.
    """
    if output is None:
        return
    files = [Path(name) for name in kernels if name and name.endswith(".py")]
    try:
        cause = _why_protected(output, [*filter(None, inputs), *files])
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}; choose another path") from error
    if cause:
        raise InputError(f"{output} is {cause}; write to another file")


def _why_protected(output: Path, inputs: list[Path]) -> str | None:
    if output.exists() and not output.is_file():  # /dev/stdout, a pipe or a folder
        return None
    if any(_is_same(output, path) for path in inputs):
        return "read by this command itself"
    databases = [database_path(), own_database_path()]
    if belongs_to_database(output) or any(_is_same(output, path) for path in databases):
        return "a database, or the journal of one"
    if not output.exists():
        return None
    target = output.resolve()
    if target.suffix.lower() == ".onnx":
        return "a model"
    if _is_same(output, trusted_files_path()):
        return "the list of the definitions that you trust"
    if (
        target.suffix.lower() in _CODE_SUFFIXES
        or target.is_relative_to(bundled("kernels"))
        or any(_is_included(target, path) for path in [*inputs, *databases])
        or any(_is_same(output, path) for path in _definition_files([*inputs, *databases]))
    ):
        return "a definition, or a source of one"
    return None


def _is_same(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:  # one of them does not exist yet
        return os.path.realpath(first) == os.path.realpath(second)


def _is_included(header: Path, database: Path) -> bool:
    """For kernels with no definition that loads: their stored sources still name their headers."""
    if header.suffix and database.is_file():
        with suppress(TunerError), Reader(database) as reader:
            return any(reader.has_source_with(f'{start}{header.name}"') for start in '"/')
    return False


def _definition_files(inputs: list[Path]) -> set[Path]:
    """A definition may read any file, so the only way to find its sources is to watch it run."""
    with _watching_reads() as files:
        for path in dict.fromkeys(inputs):
            with suppress(TunerError):  # it is no database, or a definition that does not load
                if path.suffix == ".py":
                    kernel_in(path)
                else:
                    _plan_stored_kernels(path)
    return files | set(map(Path, trusted_files()))


def _plan_stored_kernels(database: Path) -> None:
    if not database.is_file():
        return
    with Reader(database, verify=False) as reader:
        kernels = reader.kernels()
        records = {name: reader.records(name) for name, each in kernels.items() if is_trusted(each)}
    for name, own in records.items():
        with suppress(InputError):
            kernel = kernel_in(Path(kernels[name].location))
            for record in own:
                is_stale(record, kernel, record.key.device)


@contextmanager
def _watching_reads() -> Iterator[set[Path]]:
    _install_hook()
    files: set[Path] = set()
    token = _opened.set(files)
    try:
        yield files
    finally:
        _opened.reset(token)


@cache
def _install_hook() -> None:
    def note(event: str, arguments: tuple[object, ...]) -> None:
        if event == "open" and (files := _opened.get()) is not None:
            name = arguments[0]
            if isinstance(name, str | bytes | os.PathLike):
                files.add(Path(os.fsdecode(name)).absolute())

    sys.addaudithook(note)
