"""Tunes a launch of another program: its winner, and more general ones to fall back on."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from tuner.definition.space import Space
from tuner.devices.discovery import local_devices
from tuner.errors import NoWinnerError
from tuner.measure.backend import Backend
from tuner.measure.workers import Workers
from tuner.runtime.binaries import store_binary
from tuner.tuning.budget import Effort, Observer, Result, Start
from tuner.tuning.history import TrialHistory
from tuner.tuning.loop import Search
from tuner.tuning.task_store import TaskStore

_LEADERS = 3
_KEEPS_GAIN = 1.15  # times the time of the winner before
_WORTH_A_LOAD = 1.1
_MOST_TRIALS = 24
_LEAST_SHARE = 0.1
_MAIN_SHARE = 0.75
_RACE_SECONDS = 0.2


def tune_with_fallbacks(
    space: Space, backend: Backend, effort: Effort, store: TaskStore, observe: Observer
) -> Result:
    """A fallback starts from the fastest trials. It searches on only if those lose their gain."""
    ends = time.monotonic() + (effort.seconds or math.inf)
    main = replace(effort, seconds=effort.seconds and _MAIN_SHARE * effort.seconds)
    with Search(space, backend, main, store.trial_store(), observe) as search:
        search.run(store.start(effort))
        results = [search.decide()]
        _keep_binaries(backend, results[0])
    histories = [search.history]
    leaders = [trial.params for trial in search.history.fastest(_LEADERS)]
    while not results[-1].record.plan.is_own_launch and (
        fallback := space.kernel.fallback(space.shape, results[-1].params)
    ):
        shape, changes = fallback
        space, hints = space.at(shape), [each | changes for each in (results[-1].params, *leaders)]
        hints = [each for at, each in enumerate(hints) if each not in hints[:at]]
        brief = replace(effort, search=False, trials=None, seconds=None)
        with Search(space, backend, brief, store.trial_store(shape), observe) as search:
            try:
                search.run(Start(hints=hints[:1]))
                best = [trial.time_ms or 0 for trial in search.history.fastest(1)]
                if not best or best[0] > _KEEPS_GAIN * results[-1].time_ms:
                    search.go_on(_further(effort, ends), Start(hints=hints))
                results.append(search.decide(_RACE_SECONDS))
            except NoWinnerError:
                break
            _keep_binaries(backend, results[-1])
        histories.append(search.history)
    for at, history in enumerate(histories[:-1]):
        results[at] = _marked(results[at], results[at + 1 :], history)
    return replace(results[0], fallbacks=results[1:])


def _marked(result: Result, fallbacks: Sequence[Result], history: TrialHistory) -> Result:
    """A winner that its fallback nearly matches is not worth a load of its own."""
    record, terms = result.record, result.record.plan.meta["recorded"]
    is_matched = _WORTH_A_LOAD * max(each.record.speed_up for each in fallbacks) > record.speed_up
    marked = terms | {"is_needless": is_matched and not terms["is_forced"]}
    changed = replace(record, plan=record.plan.with_meta({"recorded": marked}))
    if result.stored and marked != terms:
        history.save(changed, history.winner())
    return replace(result, record=changed)


def _further(effort: Effort, ends: float) -> Effort:
    least = _LEAST_SHARE * (effort.seconds or 0)
    seconds = effort.seconds and max(least, (ends - time.monotonic()) / 2)
    return replace(effort, seconds=seconds, trials=min(_MOST_TRIALS, effort.trials or _MOST_TRIALS))


def _keep_binaries(backend: Backend, result: Result) -> None:
    """So that the program does not have to compile its winner, even once."""
    plan = result.record.plan
    if isinstance(backend, Workers) and not plan.is_own_launch:
        for device in (d for d in local_devices() if d.description.key == backend.device.key):
            for program, binary in zip(plan.programs, backend.binaries(plan), strict=True):
                store_binary(device.handle, *program, binary)
