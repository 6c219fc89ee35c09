"""Tunes one shape: search, measure and store each trial, then race the finalists."""

from collections.abc import Sequence
from contextlib import closing
from functools import cached_property

from tuner.definition.metrics import Measured
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.space import Space
from tuner.measure.backend import Backend, CandidateError
from tuner.measure.evaluator import Evaluator
from tuner.search.priors import Prior
from tuner.search.searcher import Searcher
from tuner.store.records import Record, Trial
from tuner.tuning.budget import Budget, Effort, Ending, Observer, Progress, Result
from tuner.tuning.final import FINALISTS, confirm_leaders, decide, is_on_scale, retime_busy_trials
from tuner.tuning.history import TrialHistory, TrialStore
from tuner.tuning.recheck import rechecked


class _SmallerGroupsError(Exception):
    """The built default allows smaller work-groups than the device, so the search starts anew."""

    def __init__(self, space: Space) -> None:
        self.space = space


def tune(
    space: Space,
    backend: Backend,
    effort: Effort,
    trial_store: TrialStore | None = None,
    observe: Observer = lambda progress: None,
    priors: Sequence[Prior] = (),
    hints: Sequence[Params] = (),
) -> Result:
    """Every search of one shape comes here: a command's, Python's, a fleet's and a model's.

    `hints` are tried right after the default; `priors` inform the sampler.
    """
    trial_store = rechecked(trial_store, space, backend, effort.seed)
    while True:
        try:
            return run_search(
                TrialHistory(space, trial_store), backend, effort, observe, priors, hints
            )
        except _SmallerGroupsError as error:
            space = error.space


def run_search(
    history: TrialHistory,
    backend: Backend,
    effort: Effort,
    observe: Observer,
    priors: Sequence[Prior] = (),
    hints: Sequence[Params] = (),
) -> Result:
    with closing(Run(backend, effort, history, observe)) as run:
        return run.finish(run.search(_searcher(history, effort, priors, hints)))


def search_only(
    history: TrialHistory,
    backend: Backend,
    effort: Effort,
    observe: Observer,
    priors: Sequence[Prior],
    hints: Sequence[Params],
) -> Ending:
    """Leaves its trials in `history`, and chooses no winner."""
    with closing(Run(backend, effort, history, observe)) as run:
        return run.search(_searcher(history, effort, priors, hints), has_winner=False)


def _searcher(
    history: TrialHistory, effort: Effort, priors: Sequence[Prior], hints: Sequence[Params]
) -> Searcher:
    hints = [*history.old_favourites(FINALISTS), *hints]
    if not history.objective.is_timed:
        priors = ()  # they know only times
    elif effort.warm and (earlier := [(t.params, t.time_ms) for t in history.earlier]):
        priors = [earlier, *priors]
    return Searcher(history.space, effort.sampler, effort.seed, hints, priors)


class Run:
    def __init__(
        self, backend: Backend, effort: Effort, history: TrialHistory, observe: Observer
    ) -> None:
        self._space, self._backend, self._effort = history.space, backend, effort
        self._history, self._observe, self._budget = history, observe, Budget(effort)
        self._default = self._space.plan(self._space.default)
        history.objective.check_measurable(backend)
        self._building: dict[str, list[Params]] = {}
        self._built: dict[str, Plan] = {}

    def search(self, searcher: Searcher, *, has_winner: bool = True) -> Ending:
        """With `has_winner`, it leaves time for the check of many runs."""
        history, budget = self._history, self._budget
        self._observe(Progress("preparing", 0.0, []))
        if history.busy_trials():
            retime_busy_trials(history, self._backend, self._evaluator, budget.deadline)
            confirm_leaders(history, self._backend, self._evaluator)
        elif self._settled_winner() is None:
            self._confirm_stored_times()  # before the sampler learns them
        for trial in history.trials:
            searcher.remember(trial.params, history.cost(trial))
        budget.count(map(history.cost, history.trials))
        while (ending := budget.ending()) is None:
            self._submit_more(searcher)
            if not self._building:
                ending = budget.ending() or "exhausted"
                break
            evaluator = self._evaluator  # the reference is computed while the first builds run
            built = self._backend.next_built(budget.deadline if history.by_plan else None)
            if built is None:
                ending = "budget"
                break
            waiting = self._building.pop(built[0].hash)
            cost = history.cost(self._conclude(evaluator, waiting[0], *built))
            budget.count([cost])
            if history.new_trials == 1:
                if has_winner and budget.deadline:
                    budget.reserve(evaluator.winner_check_seconds())
                budget.leave_time_to_search()
            for params in waiting:
                searcher.tell(params, cost)
            self._report("searching")
        self._backend.withdraw()
        if history.timed and self._evaluator.is_busy:
            history.mark_busy()
        return ending

    def finish(self, ending: Ending) -> Result:
        history, budget = self._history, self._budget
        record, stored = self._settled_winner(), True
        if record is None:
            self._report("racing")
            record, stored = decide(history, self._backend, self._evaluator, budget.race_seconds)
            if self._evaluator.is_busy:
                history.mark_busy()
        is_default = record.plan_hash == self._default.hash
        return Result(
            record,
            history.trials,
            history.new_trials,
            budget.seconds,
            is_default,
            stored,
            ending,
            record.busy,
        )

    def close(self) -> None:
        self._backend.withdraw()
        self._backend.keep_only([])
        if "_evaluator" in self.__dict__:
            self._evaluator.bench.close()

    @cached_property
    def _evaluator(self) -> Evaluator:
        problem = self._space.problem(self._effort.seed)
        return Evaluator(self._backend, self._backend.open(problem, self._default))

    def _confirm_stored_times(self) -> None:
        if "_evaluator" not in vars(self) and self._history.fastest(1):
            confirm_leaders(self._history, self._backend, self._evaluator)

    def _submit_more(self, searcher: Searcher) -> None:
        known, budget = self._history.by_plan, self._budget
        wanted = min(len(self._building) + self._backend.capacity(), budget.room())
        while len(self._building) < wanted:
            params = searcher.ask() if self._effort.search else searcher.ask_hint()
            if params is None or (known and budget.ending()):
                return
            if not self._space.allows(params):
                searcher.tell(params, None)
            elif (
                plan := self._space.plan(params)
            ).hash in known:  # other parameters gave the same plan
                searcher.tell(params, self._history.cost(known[plan.hash]))
            elif plan.hash in self._building:
                self._building[plan.hash].append(params)
            else:
                self._confirm_stored_times()
                self._building[plan.hash] = [params]
                self._backend.submit(plan)

    def _conclude(
        self, evaluator: Evaluator, params: Params, plan: Plan, failure: CandidateError | None
    ) -> Trial:
        history = self._history
        try:
            if failure is not None:
                raise failure
            with history.attempting(plan):
                time_ms, error = evaluator.evaluate(plan)
            trial = history.passed(params, plan, time_ms, error)
        except CandidateError as why:
            if plan.hash == self._default.hash and (
                less := self._space.limited_to(why.group_limit)
            ):
                history.abandon(plan)
                raise _SmallerGroupsError(less) from why
            trial = history.failed(params, plan, why)
        contenders = {each.plan_hash for each in history.best(FINALISTS)}
        self._built = {
            k: v for k, v in (self._built | {plan.hash: plan}).items() if k in contenders
        }
        self._backend.keep_only([self._default, *evaluator.plans_in_use, *self._built.values()])
        return trial

    def _settled_winner(self) -> Record | None:
        """The stored winner, if it has already been raced against every stored trial.

        One for another objective races again, since its metric may have been edited.
        """
        history = self._history
        if history.new_trials or history.timed or history.objective.name:
            return None
        record = history.current_winner()
        if not (record and record.trials_seen == history.stored_count()):
            return None
        metrics = history.objective.metrics(record.params, Measured(record.time_ms, record.error))
        return record if metrics == record.metrics and is_on_scale(history, record) else None

    def _report(self, stage: str) -> None:
        trials = list(map(self._history.as_judged, self._history.trials))
        self._observe(Progress(stage, self._budget.fraction(), trials))
