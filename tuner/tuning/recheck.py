"""Asks whether stored verdicts still hold: a user's reference, data and tolerance can change.

None of the three is in a plan's hash, so the winner and some of the wrong trials run again.
"""

from collections.abc import Sequence
from contextlib import closing

from tuner.definition.plan import Plan
from tuner.definition.registry import builtin_kernel
from tuner.definition.space import Space
from tuner.measure.backend import Backend, Bench, CandidateError
from tuner.measure.evaluator import Evaluator
from tuner.measure.statistics import significant
from tuner.runtime.definitions import usable_plan
from tuner.store.records import Record, Trial

_WRONG_TRIALS = 8


def doubted_verdicts(
    space: Space, backend: Backend, record: Record | None, trials: Sequence[Trial], seed: int
) -> tuple[str, ...]:
    """The statuses whose stored trials can no longer be trusted."""
    if builtin_kernel(space.kernel.name) is space.kernel:
        return ()
    winner = record and usable_plan(record, space.kernel, space.shape, space.device)
    if record and winner and winner.hash != record.plan_hash:
        winner = None  # stale, so it has to race again anyway
    wrong = [
        (plan, trial.message)
        for trial in trials
        if trial.status == "wrong" and space.point(trial.params)
        if (plan := space.plan(trial.params)).hash == trial.plan_hash
    ]
    if not winner and not wrong:
        return ()
    doubted: tuple[str, ...] = ()
    sample = wrong[:: -(-len(wrong) // _WRONG_TRIALS) or 1]
    problem = space.problem(seed)
    with closing(backend.open(problem, space.plan(space.default))) as bench:
        outcome = _outcome(bench, winner) if winner else None
        if isinstance(outcome, CandidateError) and outcome.status == "wrong":
            doubted = ("ok", "wrong")
        else:
            messages = [_failure_message(backend, bench, plan) for plan, _ in sample]
            has_changed = messages != [message for _, message in sample]
            if record and winner and outcome != record.error:
                has_changed = True
            # Any change in the sample may mean that a trial outside it would now pass.
            if None in messages or (has_changed and len(sample) < len(wrong)):
                doubted = ("wrong",)
    if wrong or isinstance(outcome, CandidateError):
        backend.restart()  # a wrong kernel may have damaged the worker
    return doubted


def _outcome(bench: Bench, plan: Plan) -> float | CandidateError:
    try:
        return significant(bench.check(plan))
    except CandidateError as failure:
        return failure


def _failure_message(backend: Backend, bench: Bench, plan: Plan) -> str | None:
    """None if the plan now passes. One run cannot show that, as its fault may be rare."""
    try:
        bench.check(plan)
        Evaluator(backend, bench).check_winner(plan)
    except CandidateError as failure:
        return failure.message
    return None
