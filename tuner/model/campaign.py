"""Tunes a model's layers on one set of workers, within one total effort."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from tuner.definition.demand import Demand
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.errors import InputError, NoWinnerError
from tuner.measure.far import Target
from tuner.measure.opencl import Limits
from tuner.model.allowance import Claim, grace, seconds_for, trials_for
from tuner.model.network import Layer, Network
from tuner.model.survey import time_defaults
from tuner.store.records import Record, Trial
from tuner.tuning.job import Effort, Observer, Progress, Result, check_feasible
from tuner.tuning.session import Session

_SURVEY_SHARE = 0.15
Watch = Callable[[str], AbstractContextManager[Observer]]
"""Given a title for each stage, observes it."""


@dataclass(eq=False)
class Standing:
    """What is known of a layer, from the database and then from this run."""

    layer: Layer
    space: Space
    trials: list[Trial] = field(default_factory=list)
    record: Record | None = None
    """Never a stale one."""
    estimate_ms: float = 0.0
    result: Result | None = None
    failure: str = ""

    @property
    def claim(self) -> Claim:
        weight = self.layer.repeats * self.estimate_ms
        return Claim(weight, len(self.trials), self.record is not None)


def spaces_on(device: Device, network: Network, demand: Demand) -> dict[Layer, Space]:
    """Layers that the device cannot run are moved to those that `network` leaves out."""
    spaces, refusals = {}, []
    for layer in network.layers:
        demand.check_tightens(layer.kernel, layer.shape)
        try:
            space = Space(layer.kernel, layer.shape, device).under(demand)
            check_feasible(space)
            spaces[layer] = space
        except InputError as error:
            refusals.append(error)
            for node, operator in zip(layer.nodes, layer.operators, strict=True):
                network.leave_out(operator, str(error), node)
    if not spaces:
        raise refusals[0]
    network.layers = list(spaces)
    return spaces


class Campaign:
    def __init__(
        self, device: Target, spaces: Sequence[Space], limits: Limits, database: Path | None
    ) -> None:
        self._session = Session(device, spaces, limits, database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._session.close()

    def tune_layers(
        self, spaces: Mapping[Layer, Space], total: Effort, started: float, watch: Watch
    ) -> list[Standing]:
        """In the model's order. `total.seconds` runs from `started`, on the monotonic clock."""
        standings = [self._stored(layer, space) for layer, space in spaces.items()]
        self._estimate(standings, total.seconds and started + _SURVEY_SHARE * total.seconds, watch)
        # What an interrupted run did not reach comes first. Then the heaviest: the others start
        # from their winners, and inherit the time that they leave over.
        queue = sorted(standings, key=lambda each: (each.claim.has_winner, -each.claim.weight))
        overheads: list[float] = []
        for position, standing, effort in _turns(queue, total, started, overheads):
            layer = standing.layer
            title = f"[{position + 1}/{len(queue)}] {layer.kernel.name} {layer.shape}"
            with watch(f"{title}, {layer.repeats} in the model") as observe:
                overheads += self._visit(standing, effort, observe)
        return standings

    def _stored(self, layer: Layer, space: Space) -> Standing:
        ledger = self._session.ledger(space)
        record = ledger.winner()
        trial = record and ledger.by_plan.get(record.plan_hash)
        is_current = record and trial and record.key.device.driver == space.device.driver
        return Standing(layer, space, ledger.trials, record if is_current else None)

    def _estimate(self, standings: list[Standing], deadline: float | None, watch: Watch) -> None:
        """From the record, else the default's time, else the others' time for a flop."""
        times = {each.space: each.record.time_ms for each in standings if each.record}
        by_work = sorted(standings, key=lambda each: -each.layer.repeats * each.layer.flops)
        if len(standings) > 1 and (new := [each.space for each in by_work if not each.record]):
            with watch(f"timing the defaults of {len(new)} layers") as observe:
                times |= time_defaults(
                    new,
                    self._session.backend,
                    deadline,
                    lambda done: observe(Progress(f"{done} timed", done / len(new), [])),
                )
        paces = [times[each.space] / each.layer.flops for each in standings if each.space in times]
        pace = statistics.median(paces or [1.0])
        for each in standings:
            each.estimate_ms = times.get(each.space) or pace * each.layer.flops

    def _visit(self, standing: Standing, effort: Effort, observe: Observer) -> list[float]:
        """Gives the seconds before its first trial and after its last, if it had any."""
        begun, searched = time.monotonic(), list[float]()

        def timing(progress: Progress) -> None:
            if progress.stage == "searching":
                searched.append(time.monotonic())
            observe(progress)

        try:
            result = standing.result = self._session.tune(standing.space, effort, timing)
            standing.record, standing.trials = result.record, result.trials
        except NoWinnerError as error:
            standing.record, standing.failure = None, str(error)
            standing.trials = self._stored(standing.layer, standing.space).trials
        return [time.monotonic() - begun - (searched[-1] - searched[0])] if searched else []


def _turns(
    queue: list[Standing], total: Effort, started: float, overheads: list[float]
) -> Iterator[tuple[int, Standing, Effort]]:
    """Each effort is worked out when it is asked for, from what is really left."""
    for position, standing in enumerate(queue):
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
        yield position, standing, effort
