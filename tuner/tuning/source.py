"""Tunes from Python: a kernel in hand, or a definition."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyopencl as cl

from tuner.definition.call import Expected, Function
from tuner.definition.demand import NO_DEMAND, Demand
from tuner.definition.inline import from_source
from tuner.definition.kernel import Kernel, Values
from tuner.definition.parameters import Rule
from tuner.definition.registry import builtin_kernel, find_kernel
from tuner.definition.shape import Value
from tuner.definition.sources import Source
from tuner.definition.space import Space
from tuner.devices.discovery import LocalDevice, local_devices, select_device
from tuner.errors import InputError, NoWinnerError
from tuner.locations import database_path
from tuner.measure.opencl import Limits
from tuner.tuning.job import Effort, Result, choose_effort
from tuner.tuning.session import Session

_DEFAULT_BUDGET = 60.0
_NAME = re.compile(r"[\w.+-]{1,100}(?<!\.py)")


def tune_source(
    source: Source,
    entry: str,
    *,
    params: Mapping[str, Sequence[Value]],
    args: Sequence[Any] | Callable[..., Sequence[Any]],
    grid: Function,
    expected: Expected | None = None,
    compare: Function | None = None,
    tolerance: float | None = None,
    rules: Sequence[Function | Rule] = (),
    default: Mapping[str, Value] | None = None,
    shapes: Sequence[Mapping[str, int]] | None = None,
    defines: Mapping[str, object] | None = None,
    options: str | Sequence[str] = (),
    name: str | None = None,
    db: str | os.PathLike[str] | None = None,
    device: int | str | cl.Device | None = None,
    budget: float | None = None,
    trials: int | None = None,
    seed: int = 0,
    timeout: float = 30.0,
    build_timeout: float | None = None,
) -> Any:
    """Finds the fastest correct `params`, which reach the source as `-D` options.

    `expected` maps an index in `args` to that array's content after one run; without it, the
    default is the reference. `grid` gives the global and local size. With a `name`, trials and
    winners are stored. Returns a `Result`, or with `shapes` a list of them, one for each.
    docs/definitions.md has the rest.
    """
    if name is None and db is not None:
        raise InputError("only a kernel with a name is stored in db; pass name= too")
    effort = _effort(budget, trials, seed)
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
        name=name,
    )
    path = None if name is None else database_path(db)
    limits = Limits.from_timeout(timeout, build_timeout)
    results = _tune(kernel, shapes, None, device, effort, limits, path)
    return results[0] if shapes is None else results


def tune_kernel(
    kernel: str | Kernel,
    shapes: Sequence[Values] | None = None,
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
) -> list[Result]:
    """Tunes a definition, its file or a built-in family, and stores a winner for each shape."""
    effort, limits = _effort(budget, trials, seed), Limits.from_timeout(timeout, build_timeout)
    demand, path = Demand(portable, max_error), database_path(db)
    return _tune(find_kernel(kernel), shapes, precision, device, effort, limits, path, demand)


def _effort(budget: float | None, trials: int | None, seed: int) -> Effort:
    return replace(choose_effort(None, budget, trials, _DEFAULT_BUDGET), seed=seed)


def _tune(
    kernel: Kernel,
    shapes: Sequence[Values] | None,
    precision: str | None,
    device: int | str | cl.Device | None,
    effort: Effort,
    limits: Limits,
    path: Path | None,
    demand: Demand = NO_DEMAND,
) -> list[Result]:
    if path is not None:
        _check_name(kernel)
    chosen = _local(device)
    target = chosen.description
    given = [shapes] if isinstance(shapes, Mapping) else shapes or kernel.default_shapes(target)
    spaces = [Space(kernel, kernel.shape(each, precision), target).under(demand) for each in given]
    results = []
    with Session(chosen, spaces, limits, path) as session:
        for space in spaces:
            try:
                results.append(session.tune(space, effort))
            except NoWinnerError as error:
                if len(spaces) == 1:
                    raise
                raise NoWinnerError(f"{error} ({space.shape})") from None
    return results


def _local(device: int | str | cl.Device | None) -> LocalDevice:
    if not isinstance(device, cl.Device):
        return select_device(device)
    for each in local_devices():
        if each.handle == device:
            return each
    raise InputError(f"`tune devices` does not list {device.name}; give the index of one it does")


def _check_name(kernel: Kernel) -> None:
    if ":" in kernel.name and builtin_kernel(kernel.name):
        raise InputError(f"{kernel.name} is tuned for all shapes at once; use the tune command")
    builtin = builtin_kernel(kernel.name.lower())
    if builtin is not None and builtin is not kernel:
        raise InputError(f"{kernel.name} is a built-in kernel's name; choose another")
    if not _NAME.fullmatch(kernel.name):
        raise InputError(f"cannot store {kernel.name!r}; name it with letters, digits, _ and -")
