"""Tunes a range of sizes: a few configurations with run-time sizes, and where to use each.

It searches at a few sizes, times the best of those searches at many more, cuts the range into
parts, and checks each part's winner on sizes of that part.
"""

import math
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tuner.definition.parameters import Params
from tuner.definition.space import Space, is_valid
from tuner.errors import NoWinnerError
from tuner.measure.backend import Backend, CandidateError
from tuner.measure.evaluator import seconds_to_repeat
from tuner.search.priors import MOST_PRIORS
from tuner.store.records import Record, Trial
from tuner.text import format_pairs
from tuner.tuning.allotment import Claim, allot_seconds, allot_trials
from tuner.tuning.budget import Effort, Ending, Observer, Progress, Result, Start, key_of
from tuner.tuning.history import TrialHistory
from tuner.tuning.loop import Search
from tuner.tuning.part_judge import RACE_SECONDS, PartJudge, Refusal, admits, params_key, point
from tuner.tuning.partition import Box, Part, Sizes, distance, partition, probes
from tuner.tuning.range_check import RangeCheck, expected_seconds, run_checks
from tuner.tuning.range_table import RangeTable
from tuner.tuning.remainders import lowest_and_odd
from tuner.tuning.task_store import TaskStore


class _Stages(NamedTuple):
    """When two stages end, as shares of the budget. The checks have the rest."""

    searched: float
    timed: float
    least_parts: int


_ON_CPU = _Stages(searched=0.6, timed=0.78, least_parts=4)
# A GPU needs more parts, since its time steps up with each wave of work-groups.
_ON_GPU = _Stages(searched=0.48, timed=0.64, least_parts=8)
_MOST_SEARCHES = 8
_SECONDS_A_SEARCH = 6.0
_TRIALS_A_SEARCH = 12
_PROBES_A_SEARCH = 6  # for each field
_FROM_A_SEARCH = 3
_MOST_PARTS = 16
_REMAINDER_SECONDS = 0.6  # for a part
_MOST_FOR_CHECKS = 0.6  # of the budget


class RangeTuner:
    def __init__(
        self,
        space: Space,
        backend: Backend,
        effort: Effort,
        store: TaskStore,
        observe: Observer,
    ) -> None:
        self._space, self._backend, self._effort = space, backend, effort
        self._store, self._observe = store, observe
        self._box: Box = space.shape.ranges
        self._searched, self._timed, self._least_parts = _ON_CPU if space.device.is_cpu else _ON_GPU
        self._started = time.monotonic()
        self._search_seconds = 0.0
        self._searches: list[tuple[Sizes, TrialHistory]] = []
        self._table = RangeTable(space, backend)
        self._repeat_seconds, self._part_seconds = 0.0, RACE_SECONDS + _REMAINDER_SECONDS
        self._judge = PartJudge(space, backend, effort.seed, self._has_time_to_repeat, self._trials)

    def tune(self) -> list[Result]:
        """One result for each part.

        Stored parts that fill the range and lie outside a narrowed space stay, unless the new ones
        beat them. A stored part that would stay, and is wrong, is deleted.
        """
        holders, withdraw = self._store.parts(), self._store.withdraw
        try:
            results = self._results(holders, may_stay=bool(self._store.winners()))
        except NoWinnerError:
            for holder in filter(self._is_wrong, holders):
                withdraw(holder)
            raise
        stored, whole = results[0].stored, key_of(self._space)
        if stored:
            staying = (each for each in holders if not each.key.is_inside(whole, wholly=True))
            holders = [each for each in staying if params_key(each.params) in self._judge.failures]
        for holder in filter(self._is_wrong, holders):
            withdraw(holder)
            stored = True
        if stored:
            self._store.replace_parts([result.record for result in results])
        return [
            replace(
                each, stored=stored, seconds=self._seconds(), search_seconds=self._search_seconds
            )
            for each in results
        ]

    def _results(self, holders: Sequence[Record], may_stay: bool) -> list[Result]:
        effort, count = self._effort, _search_count(self._effort)
        ending = self._search(probes(self._box, count), [each.params for each in holders])
        sizes = probes(self._box, count * _PROBES_A_SEARCH * len(self._box) if effort.search else 1)
        lowest = {name: each.low for name, each in self._box.items()}
        if lowest != sizes[0]:
            sizes = [sizes[0], lowest, *(each for each in sizes[1:] if each != lowest)]
        for holder in holders:
            self._table.nominate(holder.params, *sizes)
        self._time_candidates(sizes, least=count + 1)
        outside = {
            params_key(each.params) for each in holders if self._space.narrows_out(each.params)
        }
        table = self._table
        inside = {key: each for key, each in table.candidates.items() if key not in outside}
        stored = not (may_stay and outside) or table.best_of(inside) < table.best_of(outside)
        table.candidates = inside
        winners = self._winners()
        trials, new = self._trials(), sum(history.new_trials for _, history in self._searches)
        busy = self._judge.is_busy  # the searches only nominate, and their leaders were timed again
        seconds = self._seconds()
        return [
            Result(
                replace(record, busy=busy), trials, new, seconds, is_default, stored, ending, busy
            )
            for record, is_default in winners
        ]

    def _search(self, anchors: Sequence[Sizes], hints: list[Params]) -> Ending:
        effort, ending = self._effort, None
        trials_left = effort.trials or 0
        for index, sizes in enumerate(anchors):
            claims, share = [Claim()] * (len(anchors) - index), replace(effort, least_trials=1)
            if effort.seconds:
                seconds = allot_seconds(claims, self._time_until(self._searched))
                share = replace(share, seconds=seconds, most_seconds=0.0)
            if effort.trials:
                trials_left -= (trials := allot_trials(claims, trials_left))
                share = replace(share, trials=trials)
            search = self._search_at(sizes, share, hints)
            history, ending = search.history, search.ending
            self._search_seconds += search.search_seconds
            for trial in history.trials:
                if trial.status != "ok":
                    self._judge.failures.setdefault(params_key(trial.params), []).append(sizes)
            if not history.fastest(1):
                raise NoWinnerError(f"{history.no_winner()} (at {format_pairs(sizes)})")
            for trial in history.fastest(_FROM_A_SEARCH):
                self._table.nominate(trial.params, sizes)
            if index == 0 and effort.seconds and effort.search:
                self._reserve_checks(history, effort.seconds)
        assert ending is not None
        return ending

    def _search_at(self, sizes: Sizes, effort: Effort, hints: list[Params]) -> Search:
        space, store = self._judge.at(point(sizes)), self._store
        nearest = sorted(self._searches, key=lambda each: distance(self._box, sizes, each[0]))
        near = [each for _, each in nearest[:2]] if effort.warm else []
        stored = store.start(effort, space.shape)
        priors = [*([(t.params, t.time_ms) for t in each.trials] for each in near), *stored.priors]
        best = [trial.params for each in near for trial in each.fastest(2)]

        def observe(progress: Progress) -> None:
            notice = progress.notice if len(self._searches) == 1 else ""
            self._report(f"searching at {format_pairs(sizes)}", notice)

        with Search(
            space, self._backend, effort, store.trial_store(space.shape), observe
        ) as search:
            for part in store.parts() if search.is_doubted else ():
                store.withdraw(part)
            self._searches.append((sizes, search.history))
            start = Start(priors[:MOST_PRIORS], [*hints, *best, *stored.hints])
            search.run(start, final_builds=None)
        return search

    def _reserve_checks(self, top: TrialHistory, seconds: float) -> None:
        """Ends the searches and the timing earlier, if the checks need more than their share."""
        plan, moments = top.space.plan(top.fastest(1)[0].params), [time.monotonic()]
        with self._judge.evaluator(top.space) as evaluator, suppress(CandidateError):
            for _ in range(4):
                evaluator.check(plan)
                moments.append(time.monotonic())
            setup, *checks = np.diff(moments).tolist()
            self._repeat_seconds = seconds_to_repeat(statistics.mean(checks))
            # A part has three costly checks and its repeats, mostly well below the largest size.
            scale = statistics.mean(
                math.prod(size / self._box[name].high for name, size in sizes.items())
                for sizes in probes(self._box, self._least_parts)
            )
            self._part_seconds += scale * (3 * setup + self._repeat_seconds)
        share = min(_MOST_FOR_CHECKS, self._least_parts * self._part_seconds / seconds)
        shrinking = min(1.0, (1 - share) / self._timed)
        self._searched, self._timed = self._searched * shrinking, self._timed * shrinking

    def _nominate_starts(self, sizes: Sizes) -> None:
        """The default, and what the algorithm that leads nearby suggests for just this size."""
        space = self._judge.at(point(sizes))
        _, history = min(self._searches, key=lambda each: distance(self._box, sizes, each[0]))
        self._table.nominate(space.default, sizes)
        for grid in space.grids if self._effort.search else ():
            # A CPU builds too slowly for so many, and has no waves of work-groups to fill.
            if grid.algorithm.owns(history.fastest(1)[0].params) and not space.device.is_cpu:
                for params in filter(space.allows, map(grid.params, grid.starts())):
                    self._table.nominate(params, sizes)
                    break

    def _time_candidates(self, all_sizes: Sequence[Sizes], least: int) -> None:
        """Runs every size on the largest size's arrays, and checks no result.

        These times only choose what to check.
        """
        for sizes in all_sizes:
            self._nominate_starts(sizes)
        self._table.build()
        top = self._searches[0][1]
        with self._judge.evaluator(top.space) as evaluator:
            # A check shows which arrays a run changes.
            evaluator.try_check(top.space.plan(top.fastest(1)[0].params))
            # A slow set-up must not leave too few sizes at which the range can be cut.
            least_share = (self._timed - self._searched) / 2
            end = max(self._timed, self._seconds() / (self._effort.seconds or 1) + least_share)
            for sizes in all_sizes:
                if len(self._table.sizes) >= least and self._time_until(end) <= 0:
                    break
                self._report("timing throughout the range")
                self._table.add_row(sizes, evaluator)
            # The first sizes had no neighbours yet to show which candidates matter there.
            for row in range(len(self._table.sizes) // 2):
                if self._time_until(end) > 0:
                    self._report("timing throughout the range")
                    self._table.time_again(row, evaluator)
            self._judge.is_busy |= evaluator.is_busy

    def _has_time_to_repeat(self) -> bool:
        """Only in the first half of the time for checks."""
        return self._time_until((self._timed + 1) / 2) > self._repeat_seconds

    def _is_wrong(self, holder: Record) -> bool:
        self._report("checking the stored parts")
        return self._judge.is_wrong(holder)

    def _affordable_parts(self) -> int:
        if not self._effort.search:
            return 1
        count = self._time_until(1.0) / self._part_seconds
        return int(max(self._least_parts, min(_MOST_PARTS, count)))

    def _winners(self) -> list[tuple[Record, bool]]:
        """Each part's record, and if it is the default. A candidate that fails a check is dropped,
        and the range is cut again, since the cuts were made to suit that candidate."""
        verified: dict[tuple[str, str], Record] = {}
        checks: dict[tuple[str, str], RangeCheck] = {}
        most, cause = self._affordable_parts(), "no configuration's rules allow all of its sizes"
        while self._table.candidates or self._nominate_reserve():
            chosen: dict[tuple[str, str], Space] = {}
            for part in partition(self._box, self._table.sizes, self._table.ratios(), most):
                space = self._judge.at(part.box)
                if (key := next(self._usable(part, space), None)) is None:
                    raise _no_winner(space, cause)
                chosen[str(part.box), key] = space
            self._report("checking throughout the range")
            new = {
                (box, key): self._judge.check_of(space, self._table.candidates[key].params)
                for (box, key), space in chosen.items()
                if (box, key) not in checks
            }
            if not checks and most > self._least_parts and self._effort.seconds:
                needed = expected_seconds(self._backend, list(new.values()))
                share = self._time_until(1.0) / (needed + len(new) * RACE_SECONDS)
                if share < 1:
                    most = max(self._least_parts, int(share * len(new)))
                    continue
            defaults = [space.plan(space.default) for space in chosen.values()]
            run_checks(self._backend, list(new.values()), later=defaults)
            checks |= new
            waiting = [each for each in chosen if each not in verified]
            # Failures come first, since the parts of the others may then change.
            for box, key in sorted(waiting, key=lambda each: checks[each].failure is None):
                self._report("timing the winner of each part")
                space = chosen[box, key]
                outcome = self._judge.verified(
                    space, self._table.candidates[key].params, checks[box, key]
                )
                if isinstance(outcome, Refusal):
                    cause = f"the last that was tried {outcome.cause}"
                    del self._table.candidates[key]
                    break
                verified[box, key] = outcome
            else:
                return self._judge.or_defaults(
                    {space: verified[each] for each, space in chosen.items()}
                )
        raise _no_winner(self._space, cause)

    def _nominate_reserve(self) -> bool:
        """The fastest configurations may share one fault, so the next ones get their turn."""
        return any(
            self._table.nominate_untimed(trial.params)
            for _, history in self._searches
            for trial in history.fastest(len(history.trials))
        )

    def _usable(self, part: Part, space: Space) -> Iterator[str]:
        """The keys of the candidates that allow the part's sizes, the best first."""
        keys, shape = list(self._table.candidates), space.shape
        points = [*lowest_and_odd(part.box), *(self._table.sizes[row] for row in part.probes)]
        for index in np.argsort(part.losses, kind="stable"):
            params = self._table.candidates[keys[index]].params
            if is_valid(space.kernel, params, shape, space.device) and admits(
                space, params, points
            ):
                yield keys[index]

    def _trials(self) -> list[Trial]:
        return [trial for _, history in self._searches for trial in history.trials]

    def _seconds(self) -> float:
        return time.monotonic() - self._started

    def _time_until(self, share: float) -> float:
        return share * (self._effort.seconds or math.inf) - self._seconds()

    def _report(self, stage: str, notice: str = "") -> None:
        effort, trials = self._effort, self._trials()
        shares = (
            self._seconds() / (effort.seconds or math.inf),
            len(trials) / (effort.trials or math.inf),
        )
        self._observe(Progress(stage, min(1.0, max(shares)), trials, False, notice))


def _no_winner(space: Space, cause: str) -> NoWinnerError:
    return NoWinnerError(f"{space.kernel.name} has no winner for {space.shape}; {cause}")


def _search_count(effort: Effort) -> int:
    if not effort.search:
        return 1
    by_time = (effort.seconds or math.inf) / _SECONDS_A_SEARCH
    by_trials = (effort.trials or math.inf) / _TRIALS_A_SEARCH
    return int(min(effort.trials or math.inf, max(2, min(_MOST_SEARCHES, by_time, by_trials))))
