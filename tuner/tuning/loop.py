"""Tunes one shape: search, measure and store each trial, then race the finalists."""

import math
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property

from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.problem import make_problem
from tuner.definition.space import Space
from tuner.measure.backend import Backend, CandidateError
from tuner.measure.examiner import Examiner
from tuner.search.priors import Prior
from tuner.search.searcher import Searcher
from tuner.store.records import Record, Trial
from tuner.tuning.final import FINALISTS, decide
from tuner.tuning.job import Effort, Ending, Observer, Progress, Result
from tuner.tuning.ledger import Ledger, TrialLog
from tuner.tuning.pace import Pace


def tune(
    space: Space,
    backend: Backend,
    effort: Effort,
    journal: TrialLog | None = None,
    observe: Observer = lambda progress: None,
    priors: Sequence[Prior] = (),
    hints: Sequence[Params] = (),
) -> Result:
    """`hints` are tried right after the default; `priors` inform the sampler."""
    return run_ledger(Ledger(space, journal), backend, effort, observe, priors, hints)


def run_ledger(
    ledger: Ledger,
    backend: Backend,
    effort: Effort,
    observe: Observer,
    priors: Sequence[Prior] = (),
    hints: Sequence[Params] = (),
) -> Result:
    with closing(Run(backend, effort, ledger, observe)) as run:
        hints = [*ledger.old_favourites(FINALISTS), *hints]
        if effort.warm and (earlier := [(t.params, t.time_ms) for t in ledger.earlier]):
            priors = [earlier, *priors]
        return run.finish(
            run.search(Searcher(ledger.space, effort.sampler, effort.seed, hints, priors))
        )


class Run:
    def __init__(self, backend: Backend, effort: Effort, ledger: Ledger, observe: Observer) -> None:
        self._space, self._backend, self._effort = ledger.space, backend, effort
        self._ledger, self._observe, self._pace = ledger, observe, Pace(effort)
        self._default = self._space.plan(self._space.default)
        self._building: dict[str, list[Params]] = {}
        self._built: dict[str, Plan] = {}

    def search(self, searcher: Searcher) -> Ending:
        ledger, pace = self._ledger, self._pace
        stored = list(map(ledger.as_judged, ledger.trials))
        for trial in stored:
            searcher.remember(trial.params, trial.time_ms)
        pace.count(stored)
        self._report("preparing")
        while (ending := pace.ending()) is None:
            self._submit_more(searcher)
            if not self._building:
                return pace.ending() or "exhausted"
            examiner = self._examiner  # the reference is computed while the first builds run
            built = self._backend.next_built(pace.deadline if ledger.by_plan else None)
            if built is None:
                ending = "budget"
                break
            waiting = self._building.pop(built[0].hash)
            trial = ledger.as_judged(self._conclude(examiner, waiting[0], *built))
            pace.count([trial])
            if ledger.new_trials == 1:
                pace.leave_time_to_search()
            for params in waiting:
                searcher.tell(params, trial.time_ms)
            self._report("searching")
        self._backend.withdraw()
        return ending

    def finish(self, ending: Ending) -> Result:
        ledger, pace = self._ledger, self._pace
        record, stored = ledger.winner(), True
        if record is None or not self._is_settled(record):
            self._report("racing")
            record, stored = decide(ledger, self._backend, self._examiner, pace.race_seconds)
        is_default = record.plan_hash == self._default.hash
        return Result(
            record, ledger.trials, ledger.new_trials, pace.seconds, is_default, stored, ending
        )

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

    def _submit_more(self, searcher: Searcher) -> None:
        known, pace = self._ledger.by_plan, self._pace
        wanted = min(len(self._building) + self._backend.vacancies(), pace.room())
        while (pending := len(self._building)) < wanted:
            searching = self._effort.search
            params = searcher.ask(pace.is_closing(pending)) if searching else searcher.ask_hint()
            if params is None or (known and pace.ending()):
                return
            plan = self._space.plan(params)
            if not self._space.allows(params):
                searcher.tell(params, None)
            elif plan.hash in known:  # other parameters gave the same plan
                searcher.tell(params, self._ledger.as_judged(known[plan.hash]).time_ms)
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
            and self._ledger.as_judged(trial).time_ms is not None
            and record.key.device.driver == self._space.device.driver
            and not self._ledger.new_trials
            and record.trials_seen == self._ledger.stored_count()
        )

    def _report(self, stage: str) -> None:
        trials = list(map(self._ledger.as_judged, self._ledger.trials))
        self._observe(Progress(stage, self._pace.fraction(), trials))
