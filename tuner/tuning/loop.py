"""Tunes one shape: search, measure and store each trial, then race the finalists."""

import math
import time
from collections.abc import Callable
from functools import cached_property
from typing import Self

from tuner.definition.kernel import Work
from tuner.definition.metrics import Measured
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.space import Space
from tuner.measure.backend import Backend, CandidateError
from tuner.measure.evaluator import Evaluator
from tuner.runtime.definitions import has_plan, usable_plan
from tuner.search.searcher import Searcher
from tuner.store.records import Record, Trial
from tuner.tuning.budget import (
    COLD_START,
    Budget,
    Effort,
    Ending,
    Observer,
    Progress,
    Result,
    Start,
    forecast,
    unobserved,
)
from tuner.tuning.edits import compare_with, note_own, opening
from tuner.tuning.final import (
    FINALISTS,
    confirm_leaders,
    decide,
    is_on_scale,
    retime_busy_trials,
    settle_doubt,
)
from tuner.tuning.history import TrialHistory, TrialStore
from tuner.tuning.other_data import is_recorded_launch, unsteady
from tuner.tuning.recheck import DoubtedStore, rechecked


class SmallerGroupsError(Exception):
    """The built default allows smaller work-groups than the device, so the task starts anew."""

    def __init__(self, group_limit: int) -> None:
        self.group_limit = group_limit


class Search:
    """The only way to measure and store trials. `run` searches, and `decide` picks the winner."""

    def __init__(
        self,
        space: Space,
        backend: Backend,
        effort: Effort,
        trial_store: TrialStore | None = None,
        observe: Observer = unobserved,
        make_history: Callable[[Space, TrialStore | None], TrialHistory] = TrialHistory,
    ) -> None:
        self._space, self._backend, self._effort = space, backend, effort
        self._observe, self._budget = observe, Budget(effort)
        trial_store = rechecked(trial_store, space, backend, effort.seed)
        self._is_stored = trial_store is not None
        self.is_doubted = isinstance(trial_store, DoubtedStore)
        """Whether the stored winner has turned out wrong, as after an edit of the reference."""
        self.history = make_history(space, trial_store)
        self.history.objective.check_measurable(backend)
        self.ending: Ending = "budget"
        self._default = space.plan(space.default)
        self._building: dict[str, list[Params]] = {}
        self._impatient: set[str] = set()  # the plans whose builds may be put off
        self._put_off: list[Params] = []
        self._parallel_builds = max(1, backend.capacity())
        self._built: dict[str, Plan] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._backend.withdraw()
        self._backend.keep_only([])
        if "_evaluator" in vars(self):
            self._evaluator.close()

    def run(self, start: Start = COLD_START, *, final_builds: int | None = 0) -> None:
        """It leaves time for the winner's check, and for `final_builds` more builds.

        With None, no winner will be chosen from these trials.
        """
        history, budget, searcher = self.history, self._budget, self._searcher(start)
        self._observe(Progress("preparing", 0.0, []))
        self._building, self._put_off = {}, []
        if history.busy_trials():
            retime_busy_trials(history, self._backend, self._evaluator, budget.deadline)
            confirm_leaders(history, self._backend, self._evaluator)
        elif self._settled_winner() is None:
            self._confirm_stored_times()  # before the sampler learns them
        for stored in history.trials:
            searcher.remember(stored.params, history.cost(stored))
        budget.remember(map(history.cost, history.trials))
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
            trial = self._take(searcher, evaluator, *built)
            is_first = trial is not None and history.new_trials == 1
            notice = forecast(self._effort, trial.time_ms or 0) if trial and is_first else ""
            self._report("searching", notice)
            if is_first and final_builds is not None and budget.deadline:
                budget.reserve(evaluator.winner_check_seconds(), final_builds)
        self._backend.withdraw()
        if history.timed and self._evaluator.is_busy:
            history.mark_busy()
        self.ending = ending

    def go_on(self, effort: Effort, start: Start) -> None:
        """Runs again, with a new budget."""
        self._effort, self._budget = effort, Budget(effort)
        self.run(start)

    def decide(self, most_seconds: float = math.inf) -> Result:
        """`most_seconds` limits the finalists' race further."""
        history, budget = self.history, self._budget
        record, stored, edit = self._settled_winner(), True, None
        if record is None:
            self._report("racing")
            seconds = min(most_seconds, budget.race_seconds)
            old = history.winner()
            if history.timed and self._evaluator.is_busy:
                settle_doubt(history, self._backend, self._evaluator)
            record, stored = decide(history, self._backend, self._evaluator, seconds)
            if record.busy:
                history.mark_busy()
            if old and self._was_edited(old):
                edit = compare_with(old, record, self._evaluator)
        if stored and self._is_stored:
            note_own(record)
        return Result(
            record,
            history.trials,
            history.new_trials,
            budget.seconds,
            is_default=record.plan_hash == self._default.hash,
            stored=stored,
            ending=self.ending,
            busy=record.busy,
            search_seconds=self.search_seconds,
            edit=edit,
        )

    @property
    def search_seconds(self) -> float:
        return self._budget.search_seconds

    @cached_property
    def _evaluator(self) -> Evaluator:
        problem = self._space.problem(self._effort.seed).as_needed_by(self._space.constraints)
        return Evaluator.open(self._backend, problem, self._default)

    def _searcher(self, start: Start) -> Searcher:
        history, effort, priors = self.history, self._effort, start.priors
        old = history.winner(), history.earlier
        hints = [*opening(history.space, *old, with_neighbours=effort.search), *start.hints]
        if not history.objective.is_timed:
            priors = ()  # they know only times
        elif effort.warm and (earlier := [(t.params, t.time_ms) for t in history.earlier]):
            priors = [earlier, *priors]
        return Searcher(history.space, effort.sampler, effort.seed, hints, priors)

    def _was_edited(self, old: Record) -> bool:
        space, kernel = self._space, self._space.kernel
        if type(space) is not Space or kernel.one_setting or kernel.replaces_launches:
            return False
        if self.history.objective.name:  # its winner need not be the fastest
            return False
        plan = usable_plan(old, kernel, space.shape, space.device)
        return plan is None or not has_plan(old, plan)

    def _must_repeat(self, plan: Plan) -> bool:
        """A recorded launch that fails its own check can have no winner, so the search ends."""
        return is_recorded_launch(self._space, plan)

    def _confirm_stored_times(self) -> None:
        if "_evaluator" not in vars(self) and self.history.fastest(1):
            confirm_leaders(self.history, self._backend, self._evaluator)

    def _submit_more(self, searcher: Searcher) -> None:
        known, budget = self.history.by_plan, self._budget
        wanted = min(len(self._building) + self._backend.capacity(), budget.room())
        while len(self._building) < wanted:
            patience = math.inf if searcher.has_favourites else budget.build_patience
            params = searcher.ask() if self._effort.search else searcher.ask_hint()
            if params is None and self._put_off:
                params, patience = self._put_off.pop(), math.inf
            if params is None or (known and budget.ending()):
                return
            if not self._space.allows(params):
                searcher.tell(params, None)
                continue
            plan = self._space.plan(params)
            if plan.hash in known:  # other parameters gave the same plan
                searcher.tell(params, self.history.cost(known[plan.hash]))
            elif plan.hash in self._building:
                self._building[plan.hash].append(params)
            else:
                self._confirm_stored_times()
                self._building[plan.hash] = [params]
                self._impatient |= {plan.hash} if patience < math.inf else set()
                self._backend.submit(plan, patience)

    def _take(
        self, searcher: Searcher, evaluator: Evaluator, plan: Plan, failure: CandidateError | None
    ) -> Trial | None:
        """None for a straggling build, which is put off until nothing else is left."""
        waiting, started = self._building.pop(plan.hash), time.monotonic()
        is_put_off = plan.hash in self._impatient and failure and failure.status == "timeout"
        self._impatient.discard(plan.hash)
        trial = None if is_put_off else self._conclude(evaluator, waiting[0], plan, failure)
        building = self._backend.build_seconds(plan)
        self._budget.builds += [building] if building else []
        # The first trial also pays for loading the data.
        if self._effort.seconds and self._budget.builds and self.history.new_trials > 1:
            own = time.monotonic() - started
            searcher.charge(waiting[0], building / self._parallel_builds + own)
        if trial is None:
            self._put_off += waiting
            return None
        if trial.status != "ok" and self._must_repeat(plan):
            raise unsteady(self._space.kernel, trial.message)
        self._budget.count(cost := self.history.cost(trial))
        for params in waiting:
            searcher.tell(params, cost)
        return trial

    def _conclude(
        self, evaluator: Evaluator, params: Params, plan: Plan, failure: CandidateError | None
    ) -> Trial:
        history = self.history
        try:
            if failure is not None:
                raise failure
            with history.attempting(plan):
                is_optional = plan.hash != self._default.hash and not history.objective.name
                time_ms, error = evaluator.evaluate(plan, may_give_up=is_optional)
            trial = history.passed(params, plan, time_ms, error)
        except CandidateError as why:
            limit = why.group_limit
            if plan.hash == self._default.hash and limit and self._space.limited_to(limit):
                history.abandon(plan)
                raise SmallerGroupsError(limit) from why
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
        history = self.history
        if history.new_trials or history.timed or history.objective.name:
            return None
        record = history.current_winner()
        if not (record and record.trials_seen == history.stored_count()):
            return None
        if Work(record.flops, record.bytes) != self._space.kernel.work(self._space.shape):
            return None
        metrics = history.objective.metrics(record.params, Measured(record.time_ms, record.error))
        return record if metrics == record.metrics and is_on_scale(history, record) else None

    def _report(self, stage: str, notice: str = "") -> None:
        trials = list(map(self.history.as_judged, self.history.trials))
        self._observe(Progress(stage, self._budget.fraction(), trials, notice=notice))
