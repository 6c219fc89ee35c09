"""Real workers that misbehave in one way each. Run as: stand_in_workers.py CLASS [ARGUMENT]."""

import os
import sys
from pathlib import Path

from tuner.execution.launcher import LaunchError
from tuner.measure.worker.server import Worker, serve


class Watchful(Worker):
    def has_p(self, plan, p):
        return f"-DP={p}" in self._launchers[plan].plan.steps[0].options


class Scripted(Watchful):
    """Runs the kernels, but its clock is a script: each step takes the milliseconds of its P."""

    def milliseconds(self, plan):
        times = {
            "-DP=1": 3.0,
            "-DP=2": 0.1,
            "-DP=3": 1.8,
            "-DP=4": 2.5,
            "-DP=5": 9.0,
            "-DP=6": 900.0,
        }
        return [times[step.options[0]] for step in self._launchers[plan].plan.steps]

    def factor(self, plan):
        return 1

    def check(self, request, blobs):
        reply, blobs = super().check(request, blobs)
        longest = max(self.milliseconds(request["plan"]))
        return reply | {"longest_ms": longest, "longest_wall_ms": longest}, blobs

    def time(self, request, blobs):
        reply, _ = super().time(request, blobs)
        times = [
            1.0 if request["problem"] is None else self.factor(plan) * sum(self.milliseconds(plan))
            for plan, _ in request["schedule"]
        ]
        return reply | {"readings": [(ms, ms) for ms in times]}, []


class Spoiled(Scripted):
    """Fails everything after P=2; given a file, so does every later worker."""

    spoiled = False

    def check(self, request, blobs):
        marker = Path(sys.argv[2]) if sys.argv[2:] else None
        if self.has_p(request["plan"], 2):
            self.spoiled = True
            if marker:
                marker.touch()
        if self.spoiled or (marker and marker.exists()):
            raise LaunchError("the device is lost")
        return super().check(request, blobs)


class FirstIsDamaged(Worker):
    """The worker that creates the given file fails every check and timing. Later ones are sound."""

    is_damaged = False

    def fail_if_damaged(self):
        if not (marker := Path(sys.argv[2])).exists():
            marker.touch()
            self.is_damaged = True
        if self.is_damaged:
            raise LaunchError("an earlier kernel has damaged this worker")

    def check(self, request, blobs):
        self.fail_if_damaged()
        return super().check(request, blobs)

    def time(self, request, blobs):
        if request["problem"] is not None:
            self.fail_if_damaged()
        return super().time(request, blobs)


class AbortsInCleanUp(Scripted):
    def drop(self, request, blobs):
        os.abort()


class AbortsAfterResult(Scripted):
    """Dies on the first request after P=2 has been timed that does not concern P=2."""

    doomed = False

    def time(self, request, blobs):
        self.doomed |= any(self.has_p(plan, 2) for plan, _ in request["schedule"])
        return super().time(request, blobs)

    def load_plan(self, request, blobs):
        if self.doomed:
            os.abort()
        return super().load_plan(request, blobs)


class Undisturbed(Worker):
    """Other programs only add to a time, so it gives the shortest wall time that each plan had."""

    def __init__(self):
        super().__init__()
        self._shortest = {}

    def time(self, request, blobs):
        reply, _ = super().time(request, blobs)
        readings = list(zip(request["schedule"], reply["readings"], strict=True))
        for (plan, _), (_, wall_ms) in readings:
            self._shortest[plan] = min(wall_ms, self._shortest.get(plan, wall_ms))
        quiet = [(event_ms, self._shortest[plan]) for (plan, _), (event_ms, _) in readings]
        return reply | {"readings": quiet}, []


class ZeroClock(Undisturbed):
    def _event_seconds(self, events):
        return 0.0


class SlowClock(Undisturbed):
    """Apple's event clock reads a fortieth of the truth."""

    def _event_seconds(self, events):
        return super()._event_seconds(events) / 40


class RefusesItsBinaries(Worker):
    def build(self, request, blobs):
        super().build(request, blobs)
        return {}, [b"no binary"]


class Released(Worker):
    """Knows nothing of the members that the protocol has gained since its first release."""

    def check(self, request, blobs):
        reply, blobs = super().check(request, blobs)
        return {name: reply[name] for name in ("overrun", "outputs", "longest_ms")}, blobs

    def time(self, request, blobs):
        reply, _ = super().time(request | {"restore": []}, blobs)
        return {"readings": reply["readings"]}, []


class LuckyStreak(Scripted):
    """P=4 reads a thousand times too fast all through its trial, and once more in the race."""

    seen = 0

    def factor(self, plan):
        self.seen += self.has_p(plan, 4)
        return 1e-3 if self.has_p(plan, 4) and self.seen in (*range(17), 19) else 1


class Throttled(Scripted):
    """Runs at half speed from the moment that it meets P=3."""

    hot = False

    def factor(self, plan):
        self.hot |= self.has_p(plan, 3)
        return 2 if self.hot else 1


if __name__ == "__main__":
    serve(globals()[sys.argv[1]]())
