"""Checks the finalists on other data than the search used, if a kernel has `second_inputs`."""

from collections.abc import Iterator, Mapping

from tuner.definition.kernel import Kernel
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.problem import make_problem, second_problem
from tuner.definition.space import Space
from tuner.errors import NoDeviceError, NoWinnerError, TunerError, first_error
from tuner.measure.backend import Backend, CandidateError
from tuner.measure.evaluator import Evaluator

Failures = Iterator[tuple[str, CandidateError]]


def unsteady(kernel: Kernel, failure: str) -> NoWinnerError:
    cause = "; ".join(filter(None, (first_error(failure), kernel.why_unsteady())))
    return NoWinnerError(f"{kernel.name} does not repeat its own results: {cause}")


def is_reference(space: Space, plan: Plan) -> bool:
    reference = space.kernel.reference_plan
    return reference is not None and reference(space.shape).hash == plan.hash


def is_recorded_launch(space: Space, plan: Plan) -> bool:
    """Whether the plan is what the program itself launches."""
    return space.kernel.replaces_launches and is_reference(space, plan)


def failures_on_other_data(
    space: Space, backend: Backend, entrants: Mapping[str, Params]
) -> Failures:
    """The key of each entrant whose results differ. The default must repeat its own."""
    kernel, default = space.kernel, space.plan(space.default)
    if default.hash not in entrants:
        raise unsteady(kernel, "it failed a second check")
    left = {key: params for key, params in entrants.items() if key != default.hash}
    if not left and is_reference(space, default):
        return
    try:
        evaluator = Evaluator.open(backend, second_problem(kernel, space.shape), default)
    except NoDeviceError:
        raise
    except TunerError as error:
        raise NoWinnerError(
            f"{kernel.name} gets no winner, as it cannot run on the second inputs that each "
            f"winner is checked with: {error}"
        ) from error
    with evaluator:
        if isinstance(failure := evaluator.try_check(default), CandidateError):
            raise unsteady(kernel, failure.message)
        yield from _dropping(left, evaluator, space)
    for other, shape in kernel.further_checks(space.shape):
        if not left and is_reference(space, default):
            return
        there = Space(other, shape, space.device)
        usual = there.plan(space.default)
        try:
            with Evaluator.open(backend, make_problem(other, shape), usual) as evaluator:
                if not isinstance(evaluator.try_check(usual), CandidateError):
                    yield from _dropping(left, evaluator, there)
        except NoDeviceError:
            raise
        except TunerError:  # the kernel cannot take that data
            continue


def _dropping(left: dict[str, Params], evaluator: Evaluator, space: Space) -> Failures:
    for key, params in list(left.items()):
        if isinstance(failure := evaluator.try_check(space.plan(params)), CandidateError):
            del left[key]
            yield key, failure
