"""Checks a winner on shapes that it was not tuned on."""

from collections.abc import Sequence
from contextlib import closing

from tuner.definition.kernel import Kernel
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.problem import Problem, make_problem
from tuner.definition.shape import Shape
from tuner.measure.backend import Backend, CandidateError, distinct_builds


def examine(backend: Backend, kernel: Kernel, params: Params, shapes: Sequence[Shape]) -> None:
    """Raises CandidateError for the first shape that fails."""
    plans = [kernel.plan(params, shape, backend.device) for shape in shapes]
    for plan in distinct_builds(plans):
        backend.submit(plan)  # built side by side; one that fails does so again below
    while backend.next_built(None):
        pass
    for shape, plan in zip(shapes, plans, strict=True):
        problem = make_problem(kernel, shape)
        try:
            _check(backend, plan, problem)
        except CandidateError:
            try:  # in a new worker, since an earlier candidate may have harmed that one
                _check(backend, plan, problem)
            except CandidateError as failure:
                message = f"{failure.message} (at {shape})"
                raise CandidateError(failure.status, message, failure.error) from None


def _check(backend: Backend, plan: Plan, problem: Problem) -> None:
    with closing(backend.open(problem, plan)) as bench:
        try:
            bench.check(plan)
        except CandidateError:
            backend.restart()
            raise
