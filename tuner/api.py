"""The one function that carries a tuning request out, and the public functions over it."""

import os
import re
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any, TypedDict, Unpack, overload

import pyopencl as cl

from tuner.definition.arguments import Expected, Function
from tuner.definition.constraints import UNCONSTRAINED, Constraints
from tuner.definition.inline import Launch, from_source
from tuner.definition.kernel import Kernel, Tolerance, Values
from tuner.definition.metrics import Formula, Metric
from tuner.definition.parameters import Rule
from tuner.definition.registry import builtin_kernel, find_kernel
from tuner.errors import InputError, TunerError, unknown
from tuner.locations import database_path
from tuner.measure.workers import Limits
from tuner.plugins import TUNERS
from tuner.search.samplers import Sampler
from tuner.source.includes import Source
from tuner.tuning.budget import BUSY, Result
from tuner.tuning.library import LibraryOutcome
from tuner.tuning.request import Request
from tuner.tuning.session import Session, Watch, use_library

_NAME = re.compile(r"[\w.+-]{1,100}(?<!\.py)")
Shapes = Iterable[Values | str] | Values | str
"""One shape or several. Each is a mapping, or text such as `m=8,n=8,k=8`."""


class SearchOptions(TypedDict, total=False):
    """Further keywords of `tune_kernel` and `tune_source`, named as the command's options."""

    sampler: Sampler
    """A name, or an Optuna sampler of your own."""
    effort: str | None
    cold: bool
    cache: str | None
    """`cold` times each run with its data out of the caches, and `warm` does not."""
    objective: str | None
    """`time`, `energy`, `edp`, or the name of a metric."""
    set: Mapping[str, object]
    """For some parameters, the value or the list of values to allow."""
    shared: bool
    """Finds one configuration for all the shapes, and gives one result."""
    weights: Sequence[float]
    """With `shared`, one for each shape."""
    via: str | None
    cooldown: float | None
    max_launch_ms: float | None
    printf: bool


def tune(
    request: Request,
    watch: Watch = lambda title: nullcontext(lambda progress: None),
    note: Callable[[str], None] = lambda text: None,
) -> Generator[Result | TunerError, None, None]:
    """Each shape's result, or why it has none."""
    if request.kernel is None and (request.shapes or request.narrowing or request.shared):
        raise InputError("shapes, --set and --shared belong to one kernel; name it instead of all")
    if request.kernel is None and request.constraints.max_error is not None:
        raise InputError("--max-error belongs to one kernel; name it instead of all")
    if request.is_fleet:
        from tuner.fleet.tuning import tune_fleet

        yield from tune_fleet(request, watch, note)
        return
    target = request.target()
    spaces, efforts = request.work_on(target.description, note)
    shared = request.shared_space(spaces) if request.is_shared else None
    with Session(target, spaces, request.limits, request.database) as session:
        if shared is None:
            yield from session.tune_each(spaces, efforts, watch)
            return
        shapes = f"{len(spaces)} shape{'s' * (len(spaces) > 1)}"
        with watch(
            f"{shared.kernel.name}, one setting for {shapes} on {shared.device.label}"
        ) as observe:
            result = session.tune_shared(shared, request.effort, observe)
    yield result


def tune_library(
    name: str, request: Request, watch: Watch, note: Callable[[str], None]
) -> LibraryOutcome:
    """All the kernels of an installed library."""
    if request.narrowing or replace(request.constraints, cache=None) != UNCONSTRAINED:
        raise InputError(f"--set and the constraints belong to one kernel; name it, as {name}:NAME")
    if request.is_fleet:
        raise InputError(f"all of {name} is tuned on one device; name it with --device")
    outcome: LibraryOutcome = TUNERS[name](request, watch, note)
    return outcome


def tune_kernel(
    kernel: str | Kernel,
    shapes: Shapes | None = None,
    *,
    precision: str | None = None,
    portable: bool = False,
    max_error: float | None = None,
    db: str | os.PathLike[str] | None = None,
    device: int | str | cl.Device | None = None,
    budget: float | None = None,
    trials: int | None = None,
    seed: int = 0,
    timeout: float = 30.0,
    build_timeout: float | None = None,
    cluster: str | None = None,
    library: str | os.PathLike[str] | None = None,
    **search: Unpack[SearchOptions],
) -> list[Result]:
    """Tunes a definition, its file, a built-in family or "all", and stores the winners.

    It gives a result for each shape. `budget` is in seconds for each shape: 60, if neither it nor
    `trials` is given. `timeout` limits one run of a candidate, and `build_timeout` one build.
    """
    definition = None if kernel == "all" else find_kernel(kernel)
    use_library(definition, library)
    request = Request(
        kernel=definition,
        precision=precision,
        constraints=Constraints(portable, max_error),
        database=database_path(db),
        cluster=cluster,
        device=device,
        budget=budget,
        trials=trials,
        seed=seed,
    )
    return _results(request, shapes, timeout, build_timeout, search)


@overload
def tune_source(
    source: Source, entry: str | Sequence[Launch], *, shapes: None = None, **others: Any
) -> Result: ...
@overload
def tune_source(
    source: Source, entry: str | Sequence[Launch], *, shapes: Sequence[Values], **others: Any
) -> list[Result]: ...
def tune_source(  # type: ignore[misc]  # the overloads say only what is returned
    source: Source,
    entry: str | Sequence[Launch],
    *,
    params: Mapping[str, Sequence[Any]],
    args: Sequence[Any] | Callable[..., Sequence[Any]],
    grid: Function | None = None,
    expected: Expected | Launch | None = None,
    compare: Function | None = None,
    tolerance: float | Tolerance | None = None,
    rules: Sequence[Function | Rule] = (),
    default: Mapping[str, Any] | None = None,
    shapes: Sequence[Mapping[str, int]] | None = None,
    defines: Mapping[str, object] | Function | None = None,
    options: str | Sequence[str] | Function = (),
    override: Sequence[str] = (),
    offset: int | Sequence[int] | Function | None = None,
    name: str | None = None,
    metrics: Mapping[str, Metric | Formula] | None = None,
    any_device: bool = False,
    db: str | os.PathLike[str] | None = None,
    device: int | str | cl.Device | None = None,
    budget: float | None = None,
    trials: int | None = None,
    seed: int = 0,
    timeout: float = 30.0,
    build_timeout: float | None = None,
    **search: Unpack[SearchOptions],
) -> Result | list[Result]:
    """Finds the fastest correct `params`, which reach the source as `-D` options.

    `expected` maps an index in `args` to that array's content after one run; without it, the
    default is the reference. `grid` gives the global and local size. With a `name`, trials and
    winners are stored. Returns a `Result`, or with `shapes` a list of them, one for each.
    """
    if name is None and db is not None:
        raise InputError("only a kernel with a name is stored in db; pass name= too")
    kernel = from_source(
        source,
        entry,
        params=params,
        args=args,
        grid=grid,
        expected=expected,
        compare=compare,
        tolerance=tolerance,
        rules=rules,
        default=default,
        shapes=shapes,
        defines=defines,
        options=options,
        override=override,
        offset=offset,
        name=name,
        metrics=metrics,
        any_device=any_device,
    )
    path = None if name is None else database_path(db)
    request = Request(
        kernel=kernel, database=path, device=device, budget=budget, trials=trials, seed=seed
    )
    results = _results(request, shapes, timeout, build_timeout, search)
    return results[0] if shapes is None else results


def _results(
    request: Request,
    shapes: Shapes | None,
    timeout: float,
    build_timeout: float | None,
    search: SearchOptions,
) -> list[Result]:
    for keyword in search.keys() - SearchOptions.__annotations__.keys():
        raise TypeError(str(unknown("keyword", keyword, SearchOptions.__annotations__)))
    kernel, given = request.kernel, _listed(shapes)
    weights = search.get("weights", [1.0] * len(given))
    if len(weights) != len(given) or not all(weight > 0 for weight in weights):
        raise InputError("weights needs one number above 0 for each shape")
    if kernel is None and given:
        raise InputError("shapes belong to one kernel; name it instead of all")
    if kernel is not None and request.database is not None:
        _check_name(kernel)
    safety = search.get("cooldown"), search.get("max_launch_ms"), search.get("printf", False)
    request = replace(
        request,
        shapes={kernel.shape(s, request.precision): w for s, w in zip(given, weights, strict=True)}
        if kernel
        else {},
        narrowing={
            n: v if isinstance(v, list | tuple | range) else [v]
            for n, v in search.get("set", {}).items()
        },
        constraints=replace(
            request.constraints, cache=search.get("cache"), objective=search.get("objective")
        ),
        preset=search.get("effort"),
        sampler=search.get("sampler"),
        cold=search.get("cold", False),
        shared=search.get("shared", False),
        via=search.get("via"),
        limits=Limits.of(timeout, build_timeout, *safety),
    )
    results = []
    with closing(tune(request)) as outcomes:
        for outcome in outcomes:
            if isinstance(outcome, TunerError):
                raise outcome
            results.append(outcome)
    if any(result.busy for result in results):
        warnings.warn(BUSY, RuntimeWarning, stacklevel=3)
    return results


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
