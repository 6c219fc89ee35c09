"""The public functions that tune. Each lists a campaign's tasks, and runs them."""

import inspect
import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack, overload

import pyopencl as cl

from tuner import campaigns
from tuner.definition.inline import Generated, Launch, from_source
from tuner.definition.kernel import Kernel, Values
from tuner.definition.registry import builtin_kernel, find_kernel
from tuner.errors import InputError, unknown
from tuner.search.samplers import Sampler
from tuner.tuning.budget import Result
from tuner.tuning.campaign import Report
from tuner.tuning.request import Request

_NAME = re.compile(r"[\w.+-]{1,100}(?<!\.py)")
_USUAL_SECONDS = 60.0
_FROM_KERNEL_TUNER = {
    **dict.fromkeys(("problem_size", "grid_div_x", "grid_div_y", "grid_div_z"), "grid"),
    **dict.fromkeys(("smem_args", "cmem_args", "texmem_args", "arguments"), "args"),
    "block_size_names": "grid",
    "kernel_name": "entry",
    "kernel_source": "source",
    "tune_params": "params",
    "restrictions": "rules",
    "answer": "expected",
    "atol": "tolerance, which is relative",
    "verify": "compare",
    "compiler_options": "options",
    "strategy": "sampler",
    "strategy_options": "trials or budget",
    "platform": "device",
    "simulation_mode": "the command tune simulate",
    "observers": "objective or metrics",
    "objective_higher_is_better": "Metric(..., maximize=True)",
}
Shapes = Iterable[Values | str] | Values | str
"""One shape or several. Each is a mapping, or text such as `m=8,n=8,k=8`."""


class SearchOptions(TypedDict, total=False):
    """The keywords of the functions that tune, named as the command's options."""

    budget: float | None
    """Seconds for each shape: 60, if no other limit is given. For many kernels it is a total."""
    trials: int | None
    effort: str | None
    sampler: Sampler
    """A name, or an Optuna sampler of your own."""
    seed: int
    cold: bool
    precision: str | None
    portable: bool
    max_error: float | None
    cache: str | None
    """`cold` times each run with its data out of the caches, and `warm` does not."""
    objective: str | None
    """`time`, `energy`, `edp`, or the name of a metric."""
    set: Mapping[str, object]
    """For some parameters, the value or the list of values to allow."""
    shared: bool
    """Finds one configuration for all the shapes, and gives one result."""
    db: str | os.PathLike[str] | None
    device: int | str | cl.Device | None
    cluster: str | None
    via: str | None
    library: str | os.PathLike[str] | None
    timeout: float | None
    """Seconds for one run of a candidate. By default 30, or less for one that cannot win."""
    build_timeout: float | None
    cooldown: float | None
    max_launch_ms: float | None
    printf: bool


def tune_kernel(
    kernel: str | os.PathLike[str] | Kernel,
    shapes: Shapes | None = None,
    *,
    weights: Sequence[float] | None = None,
    **options: Unpack[SearchOptions],
) -> list[Result]:
    """Tunes a definition, its file or a built-in family, and gives a result for each shape.

    `kernel` can also be "all", "clblast" or a folder of definitions. With `shared`, `weights`
    has a number for each shape.
    """
    request = _request(options, ["weights"])
    named = kernel if isinstance(kernel, Kernel) else os.fspath(kernel)
    if isinstance(named, str) and campaigns.names_many(named):
        if shapes:
            raise InputError(f"shapes belong to one kernel; name it instead of {named}")
        return _results(campaigns.tune_many(named, request))
    return _results(_tune_one(find_kernel(named), shapes, weights, request))


@overload
def tune_source(
    source: Generated, entry: str | Sequence[Launch], *, shapes: None = None, **others: Any
) -> Result: ...
@overload
def tune_source(
    source: Generated, entry: str | Sequence[Launch], *, shapes: Sequence[Values], **others: Any
) -> list[Result]: ...
def tune_source(
    source: Generated,
    entry: str | Sequence[Launch],
    *,
    shapes: Sequence[Values] | None = None,
    **others: Any,
) -> Result | list[Result]:
    """Finds the fastest correct `params`, which reach the source as `-D` options.

    It takes the keywords of `tuner.definition.from_source` and those of `tune_kernel`.
    `expected` maps an index in `args` to that array's content after one run; without it, the
    default is the reference. `grid` gives the global and local size. With a `name`, trials and
    winners are stored. Returns a `Result`, or with `shapes` a list of them, one for each.
    """
    keywords = list(inspect.signature(from_source).parameters)
    defining = {name: others.pop(name) for name in keywords if name in others}
    weights, is_stored = others.pop("weights", None), defining.get("name") is not None
    if not is_stored and others.get("db") is not None:
        raise InputError("only a kernel with a name is stored in db; pass name= too")
    request = _request(others, [*keywords, "weights"], is_stored=is_stored)
    kernel = from_source(source, entry, shapes=shapes, **defining)
    results = _results(_tune_one(kernel, shapes, weights, request))
    return results[0] if shapes is None else results


def tune_model(
    file: str | os.PathLike[str],
    *,
    batch: int | None = None,
    dims: Mapping[str, int | range | str] | None = None,
    samples: Sequence[str | os.PathLike[str]] = (),
    profiles: Sequence[str | os.PathLike[str]] = (),
    prepared: bool = False,
    plain: bool = False,
    **options: Unpack[SearchOptions],
) -> list[Result]:
    """Tunes the layers of an ONNX model within one budget, as `tune model` does."""
    request = _request(options, list(inspect.signature(tune_model).parameters)[1:-1])
    network = campaigns.read_model(
        Path(file),
        batch=batch,
        dims=dims or {},
        samples=list(map(Path, samples)),
        profiles=list(map(Path, profiles)),
        precision=request.precision,
        prepared=prepared,
        plain=plain,
    )
    return _results(campaigns.tune_network(Path(file), network, request)[0])


def refresh(kernel: str | None = None, **options: Unpack[SearchOptions]) -> list[Result]:
    """Times the stale winners of one kernel or of all again, as `tune refresh` does."""
    return _results(campaigns.refresh(kernel, _request(options)))


def _request(
    options: Mapping[str, Any], others: Sequence[str] = (), *, is_stored: bool = True
) -> Request:
    """`others` are the caller's own keywords, for the message about an unknown one."""
    known = SearchOptions.__annotations__
    if misspelt := [keyword for keyword in options if keyword not in known]:
        if ours := _FROM_KERNEL_TUNER.get(misspelt[0]):
            raise TypeError(f"{misspelt[0]} is Kernel Tuner's keyword; here, use {ours}")
        raise TypeError(str(unknown("keyword", misspelt[0], [*others, *known])))
    return Request(**options, is_stored=is_stored)


def _tune_one(
    kernel: Kernel, shapes: Shapes | None, weights: Sequence[float] | None, request: Request
) -> Report:
    given = _listed(shapes)
    weights = [1.0] * len(given) if weights is None else weights
    if len(weights) != len(given) or not all(weight > 0 for weight in weights):
        raise InputError("weights needs one number above 0 for each shape")
    if request.is_stored:
        _check_name(kernel)
    pairs = zip(given, weights, strict=True)
    weighted = {kernel.shape(shape, request.precision): weight for shape, weight in pairs}
    groups = [(weighted, request.constraints)] if weighted else []
    return campaigns.tune_one(kernel, groups, request, _USUAL_SECONDS)


def _results(report: Report) -> list[Result]:
    report.raise_failures()
    for warning in report.warnings:
        warnings.warn(warning, RuntimeWarning, stacklevel=3)
    return report.results


def _listed(shapes: Shapes | None) -> list[Any]:
    if shapes is None:
        return []
    is_one = isinstance(shapes, str | Mapping) or not isinstance(shapes, Iterable)
    return [shapes] if is_one else list(shapes)


def _check_name(kernel: Kernel) -> None:
    builtin = builtin_kernel(kernel.name.lower())
    if builtin is not None and builtin is not kernel:
        raise InputError(f"{kernel.name} is a built-in kernel's name; choose another")
    if builtin is None and not _NAME.fullmatch(kernel.name):
        raise InputError(f"cannot store {kernel.name!r}; name it with letters, digits, _ and -")
