"""Checks the finalists on other data and sizes than the search used."""

from collections.abc import Iterator, Mapping

from tuner.definition.kernel import Kernel
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.problem import make_problem, second_problem
from tuner.definition.shape import Shape
from tuner.definition.space import Space, is_valid
from tuner.errors import InputError, NoDeviceError, NoWinnerError, TunerError, first_error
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
    if space.kernel.second_inputs is None:
        return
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


def failures_on_awkward_shapes(
    space: Space, backend: Backend, entrants: Mapping[str, Params]
) -> Failures:
    """Tests a claim of `any_shape`. If no entrant passes, the claim itself is wrong."""
    kernel, device, left = space.kernel, space.device, dict(entrants)
    for shape in kernel.awkward_shapes(space.shape):
        valid = {key: p for key, p in left.items() if is_valid(kernel, p, shape, device)}
        plans = {key: kernel.plan(params, shape, device) for key, params in valid.items()}
        if not plans:
            continue
        there = Space(kernel, shape, device)
        try:
            problem = there.problem()
            with Evaluator.open(backend, problem, there.plan(there.default)) as evaluator:
                checked = {key: evaluator.try_check(plan) for key, plan in plans.items()}
        except (NoDeviceError, InputError):
            raise
        except TunerError as error:
            raise _false_claim(kernel, shape, str(error)) from error
        failed = {key: why for key, why in checked.items() if isinstance(why, CandidateError)}
        if len(failed) == len(left):
            raise _false_claim(kernel, shape, next(iter(failed.values())).summary)
        for key, why in failed.items():
            del left[key]
            yield key, why.reworded(f"at {shape}, which any_shape allows: {why.message}")


def _false_claim(kernel: Kernel, shape: Shape, cause: str) -> NoWinnerError:
    return NoWinnerError(
        f"{kernel.name} has any_shape=True, but fails at {shape} ({cause}); guard its edges, rule "
        "such sizes out, or leave any_shape out"
    )


def _dropping(left: dict[str, Params], evaluator: Evaluator, space: Space) -> Failures:
    for key, params in list(left.items()):
        if isinstance(failure := evaluator.try_check(space.plan(params)), CandidateError):
            del left[key]
            yield key, failure
