"""The short way to tune a kernel in hand."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tuner.definition.inline import Launch, inline_kernel
from tuner.definition.parameters import Params
from tuner.definition.shape import Value
from tuner.definition.space import Space
from tuner.devices.discovery import select_device
from tuner.measure.opencl import Limits
from tuner.tuning.job import Result, choose_effort
from tuner.tuning.session import Session

_DEFAULT_BUDGET = 60.0


def tune_source(
    source: str,
    entry: str,
    *,
    params: Mapping[str, Sequence[Value]],
    args: Sequence[Any],
    grid: Callable[[Params], Launch],
    expected: Mapping[int, Any] | None = None,
    tolerance: float | None = None,
    device: int | str | None = None,
    budget: float | None = None,
    trials: int | None = None,
    seed: int = 0,
    timeout: float = 30.0,
    build_timeout: float | None = None,
) -> Result:
    """Finds the fastest correct `params`, which reach the source as `-D` options.

    `expected` maps an index in `args` to that array's content after one run; without it, the
    default (each parameter's first value) is the reference. `grid` gives the global and local
    size. The arrays in `args` are never changed. docs/definitions.md has the rest.
    """
    effort = replace(choose_effort(None, budget, trials, _DEFAULT_BUDGET), seed=seed)
    kernel = inline_kernel(source, entry, params, args, expected, grid, tolerance)
    chosen = select_device(device)
    space = Space(kernel, kernel.shape({}), chosen.description)
    with Session(chosen, [space], Limits.from_timeout(timeout, build_timeout), None) as session:
        return session.tune(space, effort)
