"""Tunes one shape: search, measure and store each trial, then race the finalists."""

import math
import time
from collections.abc import Callable
from functools import cached_property

from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.problem import make_problem
from tuner.definition.space import Space
from tuner.measure.backend import Backend, CandidateError
from tuner.measure.examiner import Examiner
from tuner.search.searcher import Searcher
from tuner.store.journal import Journal
from tuner.store.records import Record, Trial
from tuner.tuning.final import FINALISTS, decide
from tuner.tuning.job import Effort, Observer, Progress, Result
from tuner.tuning.ledger import Ledger

_RACE_SHARE, _RACE_SECONDS = 0.1, 2.0
_LEAST_SEARCH_SHARE = 0.25


def tune(
    space: Space,
    backend: Backend,
    effort: Effort,
    journal: Journal | None = None,
    observe: Observer = lambda progress: None,
) -> Result:
    return run_ledger(Ledger(space, journal), backend, effort, observe)


def run_ledger(ledger: Ledger, backend: Backend, effort: Effort, observe: Observer) -> Result:
    run = Run(ledger.space, backend, effort, ledger, observe)
    try:
        run.search()
        return run.finish()
    finally:
        run.close()


class Run:
    def __init__(
        self, space: Space, backend: Backend, effort: Effort, ledger: Ledger, observe: Observer
    ) -> None:
        self._space, self._backend, self._effort = space, backend, effort
        self._ledger, self._observe = ledger, observe
        self._started = time.monotonic()
        self._race_seconds = min(_RACE_SECONDS, _RACE_SHARE * (effort.seconds or math.inf))
        self._deadline = effort.seconds and self._started + effort.seconds - self._race_seconds
        self._default = space.plan(space.default)
        self._building: dict[str, list[Params]] = {}
        self._built: dict[str, Plan] = {}

    def search(self) -> None:
        ledger, effort = self._ledger, self._effort
        hints = ledger.old_favourites(FINALISTS)
        searcher = Searcher(self._space, effort.sampler, effort.seed, hints)
        for trial in ledger.trials:
            searcher.remember(trial.params, trial.time_ms)
        self._report("preparing")
        # However small the budget, a run ends with something measured.
        while not (ledger.by_plan and self._deadline and time.monotonic() >= self._deadline):
            self._submit_more(searcher.ask if effort.search else searcher.ask_hint, searcher.tell)
            if not self._building:
                break
            examiner = self._examiner  # the reference is computed while the first builds run
            built = self._backend.next_built(self._deadline if ledger.by_plan else None)
            if built is None:
                break
            waiting = self._building.pop(built[0].hash)
            trial = self._conclude(examiner, waiting[0], *built)
            if ledger.new_trials == 1 and self._deadline and effort.seconds:
                # Starting workers and computing a large reference must not leave no search at all.
                least = time.monotonic() + _LEAST_SEARCH_SHARE * effort.seconds
                self._deadline = max(self._deadline, least)
            for params in waiting:
                searcher.tell(params, trial.time_ms)
            self._report("searching")
        self._backend.withdraw()

    def finish(self) -> Result:
        ledger = self._ledger
        record, stored = ledger.winner(), True
        if record is None or not self._is_settled(record):
            self._report("racing")
            record, stored = decide(ledger, self._backend, self._examiner, self._race_seconds)
        seconds = time.monotonic() - self._started
        is_default = record.plan_hash == self._default.hash
        return Result(record, ledger.trials, ledger.new_trials, seconds, is_default, stored)

    def close(self) -> None:
        self._backend.withdraw()
        self._backend.keep_only([])
        if "_examiner" in self.__dict__:
            self._examiner.bench.close()

    @cached_property
    def _examiner(self) -> Examiner:
        problem = make_problem(self._space.kernel, self._space.shape, self._effort.seed)
        examiner = Examiner(self._backend, self._backend.open(problem, self._default))
        for trial in self._ledger.fastest(FINALISTS):
            plan = self._space.plan(trial.params)
            try:
                examiner.resume_from(plan, trial.time_ms or math.inf)
                break
            except CandidateError as failure:
                self._ledger.failed(trial.params, plan, failure)
        return examiner

    def _submit_more(
        self, ask: Callable[[], Params | None], tell: Callable[[Params, float | None], None]
    ) -> None:
        known = self._ledger.by_plan
        allowed = (self._effort.trials or math.inf) - len(known) - len(self._building)
        wanted = len(self._building) + min(self._backend.vacancies(), allowed)
        while len(self._building) < wanted and (params := ask()) is not None:
            plan = self._space.plan(params)
            if plan.hash in known:  # other parameters gave the same plan
                tell(params, known[plan.hash].time_ms)
            elif plan.hash in self._building:
                self._building[plan.hash].append(params)
            else:
                self._building[plan.hash] = [params]
                self._backend.submit(plan)

    def _conclude(
        self, examiner: Examiner, params: Params, plan: Plan, failure: CandidateError | None
    ) -> Trial:
        ledger = self._ledger
        try:
            if failure is not None:
                raise failure
            with ledger.attempting(plan):
                time_ms, error = examiner.examine(plan)
            trial = ledger.passed(params, plan, time_ms, error)
        except CandidateError as why:
            trial = ledger.failed(params, plan, why)
        contenders = {each.plan_hash for each in ledger.fastest(FINALISTS)}
        self._built = {
            k: v for k, v in (self._built | {plan.hash: plan}).items() if k in contenders
        }
        self._backend.keep_only([self._default, *examiner.plans_in_use, *self._built.values()])
        return trial

    def _is_settled(self, record: Record) -> bool:
        """Whether the stored winner has already been raced against every stored trial."""
        trial = self._ledger.by_plan.get(record.plan_hash)
        return (
            trial is not None
            and trial.status == "ok"
            and record.key.device.driver == self._space.device.driver
            and not self._ledger.new_trials
            and record.trials_seen == self._ledger.stored_count()
        )

    def _report(self, stage: str) -> None:
        trials, effort = self._ledger.trials, self._effort
        by_time = (time.monotonic() - self._started) / (effort.seconds or math.inf)
        by_count = len(trials) / (effort.trials or math.inf)
        self._observe(Progress(stage, min(1.0, max(by_time, by_count)), trials))
