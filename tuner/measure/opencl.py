"""The back end for a real device, and one problem loaded in its timing worker."""

import itertools
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition.buffers import buffers_read
from tuner.definition.kernel import Values
from tuner.definition.plan import Plan, Scratch
from tuner.definition.problem import Problem
from tuner.definition.shape import is_floating
from tuner.devices.discovery import local_devices
from tuner.errors import InputError, NoDeviceError, TunerError, all_errors
from tuner.measure.backend import CandidateError, Schedule
from tuner.measure.clock import eviction
from tuner.measure.energy import Sensor
from tuner.measure.protocol import Frame, Header
from tuner.measure.scales import Evidence
from tuner.measure.sensitivity import sensitivities
from tuner.measure.sensors import sensor_of
from tuner.measure.verdict import Expectation, Misses, poisoned
from tuner.measure.workers import Workers

# A sample has stalled if its wall time is over this factor times its events, plus this margin.
_STALL_FACTOR = 1.5
_STALL_MS = 0.5
# A cold sample has few runs, since emptying the caches takes longer than a run.
_COLD_RUNS = 4
_COLD_RUNS_ON_CPU = 1

_bench_ids = itertools.count()


class OpenCLBackend(Workers):
    lacks_events = False
    """Whether the last samples had no events' times, as a library's longer routines do not."""

    @property
    def timing_method(self) -> str:
        return "wall" if self.lacks_events else self.clock().method

    def open(self, problem: Problem, default: Plan) -> "WorkerBench":
        self.begin()
        return WorkerBench(self, next(_bench_ids), problem, default)

    def sensor(self) -> Sensor:
        for each in local_devices():
            if (each.description.key, each.twin) == (self.device.key, self._twin):
                return sensor_of(each)
        raise InputError(f"{self.device.label} is not a device of this machine; tune for time")


class WorkerBench:
    def __init__(self, backend: OpenCLBackend, number: int, problem: Problem, default: Plan):
        self._backend, self._number = backend, number
        self._expectation = Expectation(problem)
        self._watched = [name for name, array in problem.arrays.items() if array.role != "output"]
        # These two cover all plans so far, since one may change an array that its rival reads.
        self._changed: set[str] = set()
        self._read: set[str] = set()
        self._stalls: list[bool] = []
        self._passed: set[str] = set()
        self._witness: Plan | None = None  # the first plan that passed
        if problem.expected is None:
            outputs = self._outputs_of(problem.reference_plan or default)
            self._expect(Expectation(problem.expecting(outputs)))
        self._load()  # now, while the first candidates build

    @property
    def stalled_share(self) -> float:
        return sum(self._stalls) / max(1, len(self._stalls))

    def forget_stalls(self) -> None:
        self._stalls.clear()

    def misses(self, plan: Plan) -> dict[str, Misses]:
        """Runs the plan, and gives the error of each element of its outputs."""
        expectation = self._expectation
        with suppress(CandidateError):
            if self._witness is None and expectation.inexact:
                expectation = Expectation(expectation.problem, self._evidence(plan))
        return expectation.misses(self._run(plan, read_all=True)[1])

    def check(self, plan: Plan, patience: float | None = None) -> float:
        read_all = self._expectation.problem.compare is not None
        reply, outputs = self._run(plan, read_all=read_all, patience=patience)
        if self._expectation.needs_evidence(reply, outputs):
            return self._check_with_evidence(plan)
        error = self._expectation.judge(reply, outputs)
        self._changed.update(reply["changed"])
        if plan.hash not in self._passed:
            self._read |= buffers_read(plan).intersection(self._watched)
            self._passed.add(plan.hash)
        self._witness = self._witness or plan
        return error

    def time(self, schedule: Schedule) -> list[float]:
        clock, restored = self._backend.clock(), sorted(self._changed & self._read)
        self._load()
        before = None
        if self._expectation.problem.cold:
            most = _COLD_RUNS_ON_CPU if self._backend.device.is_cpu else _COLD_RUNS
            schedule = [(plan, min(runs, most)) for plan, runs in schedule]
            before = eviction(self._backend.device)
        readings = self._backend.read(self._number, schedule, restored, before)
        self._backend.lacks_events = all(event <= 0 for event, _ in readings)
        times = []
        for reading, (plan, runs) in zip(readings, schedule, strict=True):
            times.append(clock.milliseconds(reading, len(plan.steps) - len(plan.preparation.steps)))
            if self._backend.device.is_cpu:  # a GPU's events are right however late the host is
                explained = _STALL_FACTOR * (times[-1] + clock.launch_gap_ms)
                self._stalls.append((reading[1] - explained) * runs > _STALL_MS)
        return times

    def check_guards(self) -> None:
        self._load()
        request = {"op": "time", "problem": self._number, "schedule": [], "restore": []}
        self._backend.run(request | {"guards": True, "before": None}, [])

    def close(self) -> None:
        self._backend.drop(problems={self._number})

    def _expect(self, expectation: Expectation) -> None:
        self.close()
        self._expectation = expectation

    def _check_with_evidence(self, plan: Plan) -> float:
        """The evidence comes from a plan that has passed, if any. It is kept only after a pass."""
        plain = self._expectation
        self._expect(Expectation(plain.problem, self._evidence(self._witness or plan)))
        try:
            return self.check(plan)
        finally:
            if self._witness is None:
                self._expect(plain)

    def _evidence(self, plan: Plan) -> dict[str, Evidence]:
        plain, problem = self._expectation, self._expectation.problem
        read = sorted(buffers_read(plan).intersection(problem.arrays, problem.values))
        # Floats that the plan does not read need not travel: they start as NaN, which is ignored.
        floats = {n for n, array in problem.arrays.items() if is_floating(np.dtype(array.dtype))}
        others = {name: value for name, value in problem.values.items() if name not in floats}

        def errors(inputs: Values) -> dict[str, NDArray[Any]]:
            values = {**others, **inputs}
            self._expect(Expectation(replace(problem, values=values, expected=None)))
            _, blobs = self._request_check(plan, problem.outputs, is_first=False)
            return plain.errors(self._as_arrays(problem.outputs, blobs))

        inputs = {name: problem.values[name] for name in read}
        limit = max(each.limit for each in plain.inexact.values())
        found: dict[str, Evidence] = {}
        try:
            found = {name: Evidence(errors=each) for name, each in errors(inputs).items()}
            for name, each in sensitivities(inputs, limit, errors).items():
                found[name] = found[name]._replace(sensitivities=each)
        except CandidateError:  # the kernel cannot take other data, and may have harmed the worker
            self._backend.restart()
        finally:
            self._expect(plain)
        return found

    def _load(self) -> None:
        expectation, device = self._expectation, self._backend.device
        try:
            self._backend.load_problem(self._number, expectation.request, expectation.blobs)
        except NoDeviceError as error:
            # Not refused in advance, as some drivers allocate more than they promise.
            if expectation.largest_buffer <= device.max_alloc_bytes:
                raise
            raise InputError(
                f"checking this shape takes a buffer of {expectation.largest_buffer:,} bytes, and "
                f"{device.label} allows {device.max_alloc_bytes:,}; use a smaller shape"
            ) from error

    def _request_check(
        self, plan: Plan, read: list[str], *, is_first: bool = True, patience: float | None = None
    ) -> Frame:
        """Only a plan's first runs show what they print and which arrays they change."""
        self._load()
        request: Header = {"op": "check", "problem": self._number, "plan": plan.hash, "read": read}
        request["watch"] = self._watched if is_first else []
        if patience and self._backend.limits.gives_up:
            request["patience"] = patience
        return self._backend.run(request, [plan], shows_output=is_first)

    def _check_launch_limit(self, plan: Plan, reply: Header, most_ms: float) -> None:
        longest = reply["longest_ms"]
        if not longest or self._backend.clock().method == "wall":
            longest = reply["longest_wall_ms"]
            if longest > most_ms:  # some drivers compile during a first launch
                longest = self._request_check(plan, [])[0]["longest_wall_ms"]
        if longest > most_ms:
            message = f"a launch took {longest:.4g} ms, over the limit of {most_ms:g} ms"
            raise CandidateError("timeout", f"{message} (--max-launch-ms)")

    def _run(
        self, plan: Plan, *, read_all: bool, patience: float | None = None
    ) -> tuple[Header, dict[str, NDArray[Any]]]:
        """With `read_all`, fetches every output, and the plan's scratch buffers as bytes."""
        problem = self._expectation.problem
        scratch = [name for name, owned in plan.owned.items() if isinstance(owned, Scratch)]
        names = [*problem.outputs, *scratch] if read_all else self._expectation.structures
        is_first = plan.hash not in self._passed
        reply, blobs = self._request_check(plan, names, is_first=is_first, patience=patience)
        # A driver may print when it first compiles a launch, so a second run decides.
        if (
            problem.must_be_silent
            and reply["printed"]
            and self._request_check(plan, [])[0]["printed"]
        ):
            raise CandidateError("wrong", "it prints, and its lines could change their order")
        if is_first and (most_ms := self._backend.limits.launch_ms):
            self._check_launch_limit(plan, reply, most_ms)
        return reply, self._as_arrays(names, blobs)

    def _as_arrays(self, names: list[str], blobs: list[bytes]) -> dict[str, NDArray[Any]]:
        outputs: dict[str, NDArray[Any]] = {}
        for name, blob in zip(names, blobs, strict=True):
            outputs[name] = np.frombuffer(blob, np.uint8)
            if array := self._expectation.problem.arrays.get(name):
                outputs[name] = outputs[name].view(array.dtype).reshape(array.shape)
        return outputs

    def _outputs_of(self, default: Plan) -> dict[str, NDArray[Any]]:
        problem = self._expectation.problem
        try:
            _, outputs = self._run(default, read_all=True)
        except CandidateError as failure:
            self._backend.restart()  # it may have harmed the worker
            which = (
                default.steps[0].entry if problem.reference_plan else "the default configuration"
            )
            raise TunerError(
                f"{which} is the reference, but it failed ({failure.status}: "
                f"{all_errors(failure.message)}); mend it, or give a reference"
            ) from failure
        if problem.compare is not None:
            return outputs
        return {
            name: outputs[name]
            if name in problem.values
            else np.ma.masked_array(outputs[name], poisoned(outputs[name]))
            for name in problem.outputs
        }
