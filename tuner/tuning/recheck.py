"""Asks whether stored verdicts still hold: a user's reference, data and tolerance can change.

None of the three is in a plan's hash, so the winner and some of the wrong trials run again.
"""

from collections.abc import Sequence
from contextlib import closing

from sqlalchemy import delete

from tuner.definition.plan import Plan
from tuner.definition.problem import make_problem
from tuner.definition.registry import builtin_kernel, location_of
from tuner.definition.space import Space
from tuner.measure.backend import Backend, Bench, CandidateError
from tuner.measure.statistics import significant
from tuner.runtime.definitions import usable_plan
from tuner.store.database import Database
from tuner.store.models import TrialRow
from tuner.store.reader import Reader, Saves
from tuner.store.records import Record, Trial
from tuner.store.writer import put_problem
from tuner.tuning.job import key_of

_WRONG_TRIALS = 8
# Those of every demand, as they were all chosen from the same trials.
_DROP_WINNERS = """
    DELETE FROM records WHERE problem_id IN (
        SELECT other.id FROM problems this
        JOIN problems other USING (kernel_id, precision, device_id, shape)
        WHERE this.id = ? AND other.variant NOT LIKE 'shared%')
"""


def recheck(space: Space, backend: Backend, database: Database, seed: int) -> None:
    """Removes the verdicts that today's check puts in doubt, so that the search repeats them."""
    with Reader(database.path) as reader:
        record, trials = reader.record(key_of(space)), reader.trials(key_of(space).of_trials)
    if doubted := doubted_verdicts(space, backend, record, trials, seed):
        forget(space, database, doubted)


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
    wrong = wrong[:: -(-len(wrong) // _WRONG_TRIALS) or 1]
    problem = make_problem(space.kernel, space.shape, seed)
    with closing(backend.open(problem, space.plan(space.default))) as bench:
        outcome = _outcome(backend, bench, winner) if winner else None
        if isinstance(outcome, CandidateError) and outcome.status == "wrong":
            doubted = ("ok", "wrong")
        elif (record and winner and outcome != record.error) or any(
            getattr(_outcome(backend, bench, plan), "message", None) != message
            for plan, message in wrong
        ):
            doubted = ("wrong",)
    if wrong or isinstance(outcome, CandidateError):
        backend.restart()  # a wrong kernel may have damaged the worker
    return doubted


def _outcome(backend: Backend, bench: Bench, plan: Plan) -> float | CandidateError:
    try:
        return significant(bench.check(plan))
    except CandidateError as failure:
        return failure


def forget(space: Space, database: Database, statuses: tuple[str, ...]) -> None:
    kernel = space.kernel
    with database.writer.transaction() as connection:
        problem = put_problem(
            connection, key_of(space).of_trials, kernel.fields, location_of(kernel)
        )
        trials = delete(TrialRow).filter_by(problem_id=problem)
        connection.execute(trials.where(TrialRow.status.in_(statuses)))
        if "ok" in statuses:
            connection.exec_driver_sql(_DROP_WINNERS, (problem,))
    Saves.latest = object()
