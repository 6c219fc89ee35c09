"""What the Tab key offers. It opens no device, and runs no definition file."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path

import typer

from tuner.errors import TunerError
from tuner.locations import bundled, database_path

# Named again here, as their own modules are slow to import.
ENTRY_POINTS = "opencl_tuner.kernels"
SAMPLERS = ("model", "evolution", "random", "tpe", "nsga2")
MODEL_PRECISIONS = ("fp32", "tf32", "fp16", "bf16", "bf16x3", "fp64")
EFFORTS = ("quick", "normal", "exhaustive")
_BASH_WORD_BREAKS = ":="
_PLAIN_NAME = re.compile(r"\w[\w.:+-]*")  # the shells' scripts do not quote what they are given


def families() -> list[str]:
    """The registry's names, read from the files: importing them all would double the wait."""
    from importlib import metadata

    folder = bundled("search_spaces")
    names = [
        ":".join(file.relative_to(folder).with_suffix("").parts).removesuffix(":__init__")
        for file in folder.rglob("*.py")
        if re.search(rb"^KERNEL\b", file.read_bytes(), re.MULTILINE)
    ]
    return sorted({*names, *metadata.entry_points(group=ENTRY_POINTS).names})


def kernels() -> list[str]:
    """The families, and this folder's definition files. With no match, shells offer any file."""
    names = families() + sorted(file.name for file in Path().glob("*.py"))
    return list(filter(_PLAIN_NAME.fullmatch, names))


def kernels_or_all() -> list[str]:
    return ["all", "clblast", *kernels()]


def kernels_or_stored(context: typer.Context) -> list[str]:
    from tuner.store.reader import Reader

    names = kernels()
    with suppress(TunerError), Reader(database_path(context.params.get("db"))) as reader:
        names += filter(_PLAIN_NAME.fullmatch, reader.kernels())
    return list(dict.fromkeys(names))


def precisions(context: typer.Context) -> list[str]:
    """Those of the family on the line, else all."""
    from tuner.definition.registry import builtin_kernel
    from tuner.definition.shape import PRECISIONS

    # While an option lacks its value, the arguments are still among the unparsed words.
    words = [context.params.get("kernel") or "", *context.args]
    kernel = next(filter(None, (builtin_kernel(word.lower()) for word in words)), None)
    return list(kernel.precisions if kernel else PRECISIONS)


@contextmanager
def whole_bash_words() -> Iterator[None]:
    """Bash splits `clblast:pad` and `--format=csv` in three, and replaces only the last part."""
    if os.environ.get("_TUNE_COMPLETE") != "complete_bash":
        yield
        return
    parts = os.environ["COMP_WORDS"].split("\n")[: int(os.environ["COMP_CWORD"]) + 1]
    words = parts[:1]
    for part in parts[1:]:
        if part and (part[0] in _BASH_WORD_BREAKS or words[-1][-1:] in _BASH_WORD_BREAKS):
            words[-1] += part
        else:
            words.append(part)
    os.environ.update(COMP_WORDS="\n".join(words), COMP_CWORD=str(len(words) - 1))
    typed = words[-1][: words[-1].rfind(":") + 1]
    offers = io.StringIO()
    try:
        with redirect_stdout(offers):
            yield
    finally:
        print("\n".join(line.removeprefix(typed) for line in offers.getvalue().splitlines()))
