"""What the tuning loop needs from whatever measures: a device, a recording, a library."""

import math
from collections.abc import Generator, Iterable, Sequence
from itertools import islice
from typing import Protocol

from tuner.definition.plan import Plan
from tuner.definition.problem import Problem
from tuner.devices.device import Device
from tuner.store.records import Status

Schedule = Sequence[tuple[Plan, int]]
"""Plans in the order to time them, each with the number of runs that make one sample."""


class CandidateError(Exception):
    """A candidate failed; the run goes on.

    `error` is that of a wrong result. `group_limit` is how many work-items the built kernel allows,
    if the plan asked for more.
    """

    def __init__(
        self,
        status: Status,
        message: str,
        error: float | None = None,
        group_limit: int | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.message = status, message
        self.error, self.group_limit = error, group_limit

    def reworded(self, message: str) -> "CandidateError":
        return CandidateError(self.status, message, self.error, self.group_limit)

    @property
    def summary(self) -> str:
        return " ".join(self.message.split())[:300]


class Bench(Protocol):
    """One problem, loaded. Its methods raise CandidateError."""

    @property
    def stalled_share(self) -> float:
        """The share of its samples during which another program clearly had the device."""

    def forget_stalls(self) -> None: ...

    def check(self, plan: Plan, patience: float | None = None) -> float:
        """Runs the plan on fresh data, and returns the error of a result that passes.

        It may give up once the plan has run for `patience` seconds.
        """

    def time(self, schedule: Schedule) -> list[float]:
        """Milliseconds a run, for each entry. Every plan must have passed `check`."""

    def check_guards(self) -> None:
        """Fails if a timed run since the last `check` wrote out of bounds."""

    def close(self) -> None: ...


class Backend(Protocol):
    device: Device

    @property
    def timing_method(self) -> str: ...

    def capacity(self) -> int:
        """How many more plans it is worth submitting now."""

    def submit(self, plan: Plan, patience: float = math.inf) -> None:
        """Starts building. A build may end as a timeout after `patience` seconds."""

    def build_seconds(self, plan: Plan) -> float:
        """Of those of its builds that nobody has asked about yet."""

    def next_built(self, deadline: float | None) -> tuple[Plan, CandidateError | None] | None:
        """A submitted plan whose build has ended; None if there is none by `deadline`."""

    def withdraw(self) -> None:
        """Gives up the submitted plans that were not collected."""

    def keep_only(self, plans: Sequence[Plan]) -> None:
        """Frees what other plans hold; a plan that is needed again is rebuilt."""

    def open(self, problem: Problem, default: Plan) -> Bench:
        """`default` supplies the expected values of a problem that has none."""

    def restart(self) -> None:
        """Discards all state that a candidate could have harmed. Benches stay usable."""


def distinct_builds(plans: Iterable[Plan]) -> list[Plan]:
    """One plan for each set of programs."""
    return list({tuple(plan.programs): plan for plan in plans}.values())


def built_plans(
    backend: Backend, plans: Iterable[Plan]
) -> Generator[tuple[Plan, CandidateError | None], None, None]:
    """Each plan as its build ends, while the next ones build. Closing it gives those up."""
    waiting = iter(plans)
    try:
        while True:
            for plan in islice(waiting, max(0, backend.capacity())):
                backend.submit(plan)
            if (built := backend.next_built(None)) is None:
                return
            yield built
    finally:
        backend.withdraw()


def build_all(backend: Backend, plans: Iterable[Plan]) -> None:
    """Builds in parallel, and needs an empty queue. `check` reports a build that failed."""
    for plan in plans:
        backend.submit(plan)
    while backend.next_built(None):
        pass
