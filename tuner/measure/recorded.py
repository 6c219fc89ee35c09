"""Measurements made earlier, and a backend that replays them in place of a device."""

import json
import math
import random
import statistics
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from tuner.definition.parameters import Params
from tuner.definition.plan import Plan, Step
from tuner.definition.problem import Problem
from tuner.definition.shape import Value, canonical_json
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.measure.backend import CandidateError, Schedule
from tuner.store.records import Status

Measurement = tuple[Params, float | None, Status]
MAX_PARAMETERS = 64
RECORDED_DEVICE = Device("none", "recording", "none", "recorded", 1)


class Timings:
    """One row a configuration: where `rows` repeat one, it takes the median of their times."""

    def __init__(self, rows: Iterable[Measurement], name: str = "the recorded space") -> None:
        self.name = name
        repeats: dict[frozenset[tuple[str, Value]], list[Measurement]] = {}
        for row in rows:
            repeats.setdefault(frozenset(row[0].items()), []).append(row)
        self._by_params = {key: _merged(group) for key, group in repeats.items()}
        self.rows = list(self._by_params.values())
        self.parameters = sorted({name for params, _, _ in self.rows for name in params})
        self.optimum_ms = min(
            (time_ms or math.inf for _, time_ms, _ in self.rows), default=math.inf
        )
        if self.optimum_ms == math.inf:
            raise InputError(f"{name} has no configuration with a time; add measured ones")
        if not 1 <= len(self.parameters) <= MAX_PARAMETERS:
            raise InputError(
                f"{name} has {len(self.parameters)} parameters; give 1 to {MAX_PARAMETERS}"
            )

    def find(self, params: Mapping[str, Value]) -> Measurement:
        return self._by_params[frozenset(params.items())]


def recorded_plan(params: Mapping[str, Value]) -> Plan:
    """Runs nothing, and only names its configuration."""
    return Plan([Step("", "recorded", (), (1,), options=[canonical_json(params)])])


class RecordedBackend:
    """Replays a table of timings, and serves as its own bench.

    `builds` candidates are in flight at once, so the search proposes ahead of its results.
    Each reading is off by a random share of about `noise`.
    """

    device = RECORDED_DEVICE
    timing_method = "recorded"
    stalled_share = 0.0

    def __init__(
        self, timings: Timings, noise: float = 0.0, builds: int = 1, seed: int = 0
    ) -> None:
        self._timings, self._builds = timings, builds
        self._disturbance = partial(random.Random(seed).lognormvariate, 0, noise)
        self._submitted: deque[Plan] = deque()
        self._times: dict[str, float] = {}

    def capacity(self) -> int:
        return self._builds - len(self._submitted)

    def submit(self, plan: Plan, patience: float = math.inf) -> None:
        self._submitted.append(plan)

    def build_seconds(self, plan: Plan) -> float:
        return 0.0

    def next_built(self, deadline: float | None) -> tuple[Plan, CandidateError | None] | None:
        if not self._submitted:
            return None
        plan = self._submitted.popleft()
        _, time_ms, status = self._timings.find(json.loads(plan.steps[0].options[0]))
        if time_ms is None:
            return plan, CandidateError(status, "recorded as a failure")
        self._times[plan.hash] = time_ms
        return plan, None

    def withdraw(self) -> None:
        self._submitted.clear()

    def keep_only(self, plans: Sequence[Plan]) -> None:
        """A recorded plan holds nothing."""

    def open(self, problem: Problem, default: Plan) -> "RecordedBackend":
        return self

    def restart(self) -> None:
        """No candidate can harm a recorded space."""

    def check(self, plan: Plan, patience: float | None = None) -> float:
        return 0.0

    def time(self, schedule: Schedule) -> list[float]:
        return [self._times[plan.hash] * self._disturbance() for plan, _ in schedule]

    def forget_stalls(self) -> None:
        """A recording has none."""

    def check_guards(self) -> None:
        """A recorded space has no memory to overrun."""

    def close(self) -> None:
        self._times.clear()


def _merged(group: list[Measurement]) -> Measurement:
    times = [t for _, t, status in group if status == "ok" and t is not None and 0 < t < math.inf]
    if times:
        return group[0][0], statistics.median(times), "ok"
    failures: list[Status] = [status for _, _, status in group if status != "ok"]
    return group[0][0], None, min(failures) if failures else "launch_error"
