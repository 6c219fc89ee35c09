"""Finds out cheaply where a model's time is. These times only share the budget out."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from tuner.definition.plan import Plan
from tuner.definition.problem import make_problem
from tuner.definition.space import Space
from tuner.measure.backend import Backend, CandidateError


def time_defaults(
    spaces: Sequence[Space], backend: Backend, deadline: float | None, report: Callable[[int], None]
) -> dict[Space, float]:
    """Milliseconds, in the order given until the deadline; a default that fails has none."""
    waiting: dict[str, list[Space]] = {}
    plans = {}
    for space in spaces:
        plan = space.plan(space.default)
        plans[plan.hash] = plan
        waiting.setdefault(plan.hash, []).append(space)
    queued, times = list(plans.values()), dict[Space, float]()
    try:
        while waiting and (deadline is None or time.monotonic() < deadline):
            for _ in range(min(len(queued), backend.vacancies())):
                backend.submit(queued.pop(0))
            # Waiting in full: a build cut short would only have to be done again.
            if (built := backend.next_built(None)) is None:
                break
            plan, failure = built
            alike = waiting.pop(plan.hash)
            if failure is None and (time_ms := _time(alike[0], plan, backend)):
                times |= dict.fromkeys(alike, time_ms)
            report(len(times))
    finally:
        backend.withdraw()
    return times


def _time(space: Space, plan: Plan, backend: Backend) -> float | None:
    # The reference is most of the cost, and tuning checks this same plan against it anyway.
    problem = make_problem(replace(space.kernel, reference=None), space.shape)
    with closing(backend.open(replace(problem, expected={}), plan)) as bench:
        try:
            bench.check(plan)
            return min(bench.time([(plan, 1)] * 2))
        except CandidateError:
            backend.restart()
            return None
