"""What follows an edit of a kernel: where its search opens, and what the edit gained or lost."""

import math
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tuner.definition.matching_arguments import with_arrays_of
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.shape import canonical_json
from tuner.definition.space import Space, completed
from tuner.errors import InputError
from tuner.files import write_atomically
from tuner.locations import cache_folder
from tuner.measure.backend import CandidateError
from tuner.measure.evaluator import Evaluator
from tuner.measure.statistics import paired_ratio, significant
from tuner.search.moves import steps_from
from tuner.store.records import Record, Trial, versions

_OPENING = 10
_FAR = 1.08  # a configuration that is no neighbour of the winner counts as this much slower
_UNTRIED = 1.1  # and a neighbour that was never timed
_SECONDS = 1.0
_ROUNDS = 8
_MOST_BLOCKS = 12


@dataclass(frozen=True)
class Edit:
    """The new winner beside the one from before the edit."""

    old_params: Params
    old_time_ms: float
    ratio: float
    """The new time over the old."""
    ratio_ci: tuple[float, float] | None = None
    """None if the old winner could not run again, so that its stored time stands in."""
    why_unpaired: str = ""


def opening(
    space: Space, winner: Record | None, earlier: list[Trial], *, with_neighbours: bool
) -> list[Params]:
    """The stored winner, its other values of any new parameter, then its neighbours and the other
    leaders by their earlier times."""
    kernel, shape, device = space.kernel, space.shape, space.device
    latest = earlier[versions([each.params for each in earlier])[-1] :] if earlier else []
    timed = sorted((t for t in latest if t.time_ms), key=lambda trial: trial.time_ms or 0)
    first = winner or next(iter(timed), None)
    if first is None:
        return []
    best = completed(kernel, first.params, shape, device)
    point = space.point(best)
    near = []
    if point and timed and with_neighbours:
        near = [
            space.params((point[0], row)) for row in steps_from(space.grids[point[0]], point[1])
        ]
    scores = {canonical_json(each): (_UNTRIED, each) for each in near}
    near_keys = set(scores)
    for trial in reversed(timed[: 20 * _OPENING]):
        params = completed(kernel, trial.params, shape, device)
        key, ratio = canonical_json(params), (trial.time_ms or 0) / (timed[0].time_ms or 1)
        scores[key] = ratio * (1 if key in near_keys else _FAR), params
    for params in near:
        if any(params[name] != best.get(name) for name in params.keys() - first.params.keys()):
            scores[canonical_json(params)] = 0, params
    ranked = (params for _, params in sorted(scores.values(), key=lambda each: each[0]))
    return [best, *[each for each in ranked if each != best and space.point(each)][:_OPENING]]


def note_own(record: Record) -> None:
    """Anyone could have written a database, so only a plan that won here is ever run again."""
    with suppress(InputError):
        write_atomically(_mark(record.plan.hash), "")


def compare_with(old: Record, new: Record, evaluator: Evaluator) -> Edit:
    """Times the two in turns, on the same buffers."""
    try:
        if not os.path.exists(_mark(old.plan.hash)):  # noqa: PTH110 - Path's raises without access
            raise InputError("it was not tuned on this machine")
        plans = [
            Plan(each.steps, each.needs) for each in (with_arrays_of(old.plan, new.plan), new.plan)
        ]
        for plan in plans:
            evaluator.check(plan)
        runs = [evaluator.runs_per_sample(evaluator.rough_ms(plan)) for plan in plans]
        before, after = list(zip(plans, runs, strict=True))
        times, deadline = list[float](), time.monotonic() + _SECONDS
        while not times or (
            len(times) < 2 * _ROUNDS * _MOST_BLOCKS and time.monotonic() < deadline
        ):
            times += evaluator.time([before, after, after, before] * (_ROUNDS // 2))
    except (CandidateError, InputError) as error:
        why = error.summary if isinstance(error, CandidateError) else str(error)
        return Edit(old.params, old.time_ms, new.time_ms / old.time_ms, None, why)
    ratio = paired_ratio([*times[1::4], *times[2::4]], [*times[0::4], *times[3::4]])
    interval = (ratio.low, ratio.high) if math.isfinite(ratio.high) else None
    return Edit(old.params, significant(new.time_ms / ratio.median), ratio.median, interval)


def _mark(plan_hash: str) -> Path:
    return cache_folder() / "winners" / plan_hash
