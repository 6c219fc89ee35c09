"""What the tuning loop needs from whatever measures: a device, a recording, a library."""

import re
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
    """A candidate failed; the run goes on."""

    def __init__(self, status: Status, message: str, error: float | None = None) -> None:
        super().__init__(message)
        self.status, self.message, self.error = status, message, error

    def reworded(self, message: str) -> "CandidateError":
        return CandidateError(self.status, message, self.error)

    @property
    def summary(self) -> str:
        return " ".join(self.message.split())[:300]

    @property
    def group_limit(self) -> int | None:
        """How many items a built kernel allows, where that is what failed. Both workers say so."""
        found = re.search(r"allows work-groups of (\d+) items", self.message)
        return int(found[1]) if found else None


class Bench(Protocol):
    """One problem, loaded. Its methods raise CandidateError."""

    @property
    def stalled_share(self) -> float:
        """Of its samples, those in which another program clearly took the device away."""

    def check(self, plan: Plan) -> float:
        """Runs the plan on fresh data, and returns the error of a result that passes."""

    def time(self, schedule: Schedule) -> list[float]:
        """Milliseconds a run, for each entry. Every plan must have passed `check`."""

    def check_guards(self) -> None:
        """That no timed run since the last `check` wrote out of bounds."""

    def close(self) -> None: ...


class Backend(Protocol):
    device: Device

    @property
    def timing_method(self) -> str: ...

    def capacity(self) -> int:
        """How many more plans it is worth submitting now."""

    def submit(self, plan: Plan) -> None:
        """Starts building."""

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
    """Plans with the same programs are one build, or all builders but one would wait for it."""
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
    """Side by side, with nothing else submitted. A build that fails does so again in `check`."""
    for plan in plans:
        backend.submit(plan)
    while backend.next_built(None):
        pass
