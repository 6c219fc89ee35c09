"""Tunes a model's layers on one set of workers, within one total effort."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from tuner.definition.constraints import Constraints
from tuner.definition.plan import Plan
from tuner.definition.problem import make_problem
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.errors import InputError, NoWinnerError
from tuner.measure.backend import Backend, CandidateError
from tuner.onnx.allowance import Claim, grace, seconds_for, trials_for
from tuner.onnx.network import Layer, Network
from tuner.store.networks import Model, StoredLayer
from tuner.store.records import Record, Trial, largest_part
from tuner.tuning.budget import Effort, Observer, Progress, Result, check_feasible, key_of
from tuner.tuning.session import Session, Watch

_SURVEY_SHARE = 0.15
ENOUGH_TRIALS = 12


@dataclass(eq=False)
class LayerState:
    """What is known of a layer, from the database and then from this run."""

    layer: Layer
    space: Space
    trials: list[Trial] = field(default_factory=list)
    record: Record | None = None
    """Never a stale one. For a range, that of the part with the largest sizes."""
    estimate_ms: float = 0.0
    result: Result | None = None
    failure: str = ""

    @property
    def is_hurried(self) -> bool:
        """Whether its winner comes from so few trials that more time would likely find a better."""
        is_settled = self.result is not None and self.result.ending in ("converged", "exhausted")
        return self.record is not None and len(self.trials) < ENOUGH_TRIALS and not is_settled

    @property
    def claim(self) -> Claim:
        weight = self.layer.repeats * self.estimate_ms
        return Claim(weight, len(self.trials), self.record is not None)


def spaces_on(device: Device, network: Network, constraints: Constraints) -> dict[Layer, Space]:
    """Layers that the device cannot run are moved to those that `network` leaves out."""
    spaces, refusals = {}, []
    for layer in network.layers:
        constraints.check_applies(layer.kernel, layer.shape)
        try:
            space = Space(layer.kernel, layer.shape, device).under(constraints)
            check_feasible(space)
            spaces[layer] = space
        except InputError as error:
            refusals.append(error)
            for node, operator in zip(layer.nodes, layer.operators, strict=True):
                network.leave_out(operator, str(error), node, layer.flops)
    if not spaces:
        raise refusals[0]
    network.layers = list(spaces)
    return spaces


class ModelTuning:
    def __init__(self, session: Session) -> None:
        self._session = session

    def tune_layers(
        self, spaces: Mapping[Layer, Space], total: Effort, started: float, watch: Watch
    ) -> list[LayerState]:
        """In the model's order. `total.seconds` runs from `started`, on the monotonic clock."""
        states = [self._stored(layer, space) for layer, space in spaces.items()]
        self._estimate(states, total.seconds and started + _SURVEY_SHARE * total.seconds, watch)
        # What an interrupted run did not reach comes first. Then the heaviest: the others start
        # from their winners, and inherit the time that they leave over.
        queue = sorted(states, key=lambda each: (each.claim.has_winner, -each.claim.weight))
        overheads: list[float] = []
        for position, state, effort in _turns(queue, total, started, overheads):
            layer = state.layer
            title = f"[{position + 1}/{len(queue)}] {layer.kernel.name} {layer.shape}"
            with watch(f"{title}, {layer.repeats} in the model") as observe:
                overheads += self._visit(state, effort, observe)
        return states

    def remember(self, path: Path, title: str, network: Network, states: list[LayerState]) -> None:
        """For the report."""
        layers = [StoredLayer(key_of(each.space), each.layer.nodes) for each in states]
        self._session.save_model(Model(str(path.resolve()), title, network.headline, layers))

    def _stored(self, layer: Layer, space: Space) -> LayerState:
        if space.shape.ranges:
            parts = self._session.current_parts(space)
            return LayerState(layer, space, record=largest_part(parts) if parts else None)
        history = self._session.history(space)
        return LayerState(layer, space, history.trials, history.current_winner())

    def _estimate(self, states: list[LayerState], deadline: float | None, watch: Watch) -> None:
        """From the record, else the default's time, else the others' time for a flop."""
        times = {each.space: each.record.time_ms for each in states if each.record}
        by_work = sorted(states, key=lambda each: -each.layer.repeats * each.layer.flops)
        if len(states) > 1 and (new := [each.space for each in by_work if not each.record]):
            with watch(f"timing the defaults of {len(new)} layers") as observe:
                times |= time_defaults(
                    new,
                    self._session.backend,
                    deadline,
                    lambda done: observe(Progress(f"{done} timed", done / len(new), [])),
                )
        paces = [times[each.space] / each.layer.flops for each in states if each.space in times]
        pace = statistics.median(paces or [1.0])
        for each in states:
            each.estimate_ms = times.get(each.space) or pace * each.layer.flops

    def _visit(self, state: LayerState, effort: Effort, observe: Observer) -> list[float]:
        """Gives the seconds before its first trial and after its last, if it had any."""
        begun, searched = time.monotonic(), list[float]()

        def timing(progress: Progress) -> None:
            if progress.stage.startswith("searching"):
                searched.append(time.monotonic())
            observe(progress)

        try:
            results = self._session.tune_parts(state.space, effort, timing)
            state.record = largest_part([result.record for result in results])
            state.result, state.trials = results[-1], results[-1].trials
        except NoWinnerError as error:
            state.record, state.failure = None, str(error)
            state.trials = self._stored(state.layer, state.space).trials
        return [time.monotonic() - begun - (searched[-1] - searched[0])] if searched else []


def _turns(
    queue: list[LayerState], total: Effort, started: float, overheads: list[float]
) -> Iterator[tuple[int, LayerState, Effort]]:
    """Each effort is worked out when it is asked for, from what is really left."""
    for position, state in enumerate(queue):
        claims = [each.claim for each in queue[position:]]
        effort = total
        if total.trials is not None:
            used = sum(len(each.trials) for each in queue[:position])
            effort = replace(effort, trials=trials_for(claims, total.trials - used))
        if total.seconds is not None:
            left = started + total.seconds - time.monotonic()
            is_too_late = -left > (grace(total.seconds) if position else math.inf)
            if is_too_late or not (seconds := seconds_for(claims, left, overheads)):
                continue
            effort = replace(effort, seconds=seconds)
        yield position, state, effort


def time_defaults(
    spaces: Sequence[Space], backend: Backend, deadline: float | None, report: Callable[[int], None]
) -> dict[Space, float]:
    """Milliseconds, in the order given until the deadline; a default that fails has none."""
    waiting: dict[str, list[Space]] = {}
    plans = {}
    for space in spaces:
        plan = space.plan(space.default)
        plans[plan.hash] = plan
        waiting.setdefault(plan.hash, []).append(space)
    queued, times = list(plans.values()), dict[Space, float]()
    try:
        while waiting and (deadline is None or time.monotonic() < deadline):
            for _ in range(min(len(queued), backend.capacity())):
                backend.submit(queued.pop(0))
            # Waiting in full: a build cut short would only have to be done again.
            if (built := backend.next_built(None)) is None:
                break
            plan, failure = built
            alike = waiting.pop(plan.hash)
            if failure is None and (time_ms := _time(alike[0], plan, backend)):
                times |= dict.fromkeys(alike, time_ms)
            report(len(times))
    finally:
        backend.withdraw()
    return times


def _time(space: Space, plan: Plan, backend: Backend) -> float | None:
    # The reference is most of the cost, and tuning checks this same plan against it anyway.
    problem = make_problem(replace(space.kernel, reference=None), space.shape)
    problem = replace(problem, expected={}, cold=space.constraints.cache == "cold")
    with closing(backend.open(problem, plan)) as bench:
        try:
            bench.check(plan)
            return min(bench.time([(plan, 1)] * 2))
        except CandidateError:
            backend.restart()
            return None
