"""One device's processes: a pool of builders that feeds one timing worker."""

import math
import os
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from typing import Self

import psutil

from tuner.definition.plan import Plan, Step
from tuner.devices.device import Device
from tuner.errors import InputError, NoDeviceError
from tuner.measure.backend import CandidateError, Schedule
from tuner.measure.builders import Build, BuildPool, unfinished
from tuner.measure.clock import Clock, Reading, ThrottleMonitor, calibrate, eviction, probe
from tuner.measure.process import BUILD_OPTION_VARIABLES, PYTHON_WORKER, WorkerProcess
from tuner.measure.protocol import VERSION, Blob, Frame, Header
from tuner.source.includes import load_source

START_LIMIT = 60.0
_BUILDER_BYTES = 1 << 30
_MOST_BUILDERS = 16
_PRINTED_BYTES = 1 << 16
_SLOWEST_LOAD_BYTES_PER_SECOND = 1e7


@dataclass(frozen=True)
class Limits:
    """Seconds for one run of a candidate, and for one build."""

    run: float = 30.0
    build: float | None = None
    """By default, twice that of a run, and at least 10."""
    launch_ms: float | None = None
    """The longest launch that a candidate may have."""
    cooldown: float | None = None
    """Seconds to pause when the device throttles."""
    printf: bool = False
    """Whether to show what each candidate prints when it is first checked."""
    gives_up: bool = False
    """Whether a search may end a run sooner than `run`, if it is far too long to win."""

    def __post_init__(self) -> None:
        if self.launch_ms is not None and not self.launch_ms > 0:
            raise InputError(f"--max-launch-ms {self.launch_ms:g} is not above 0; write it as 500")


class Workers:
    def __init__(
        self,
        device: Device,
        twin: int = 0,
        limits: Limits | None = None,
        command: Sequence[str] = PYTHON_WORKER,
        builders: int | None = None,
    ) -> None:
        self.device, self.limits = device, limits or Limits()
        self._twin, self._command = twin, command
        for name in filter(os.environ.get, BUILD_OPTION_VARIABLES):
            _warn_of_ignored(name)
        self._build_limit = self.limits.build or max(10.0, 2 * self.limits.run)
        builders = builders or _builders(device)
        self._pool = BuildPool(self._spawn, self._greet, builders, self._build_limit)
        self._throttling = ThrottleMonitor(self.limits.cooldown) if self.limits.cooldown else None
        self._submitted: list[tuple[Plan, list[Build]]] = []
        self._clock: Clock | None = None
        self._worker: WorkerProcess | None = None
        self._ready = False
        self._loaded_plans: set[str] = set()
        self._loaded_problems: set[int] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.restart()
        self._pool.close()

    def capacity(self) -> int:
        if self.device.is_cpu:  # builds and timings take turns, so work comes in batches
            return 0 if self._submitted else 2 * self._pool.size
        return self._pool.size + 2 - len(self._submitted)

    def submit(self, plan: Plan, patience: float = math.inf) -> None:
        self.begin()
        self._submitted.append((plan, self._start_builds(plan, patience)))

    def build_seconds(self, plan: Plan) -> float:
        return self._pool.take_seconds(plan)

    def next_built(self, deadline: float | None) -> tuple[Plan, CandidateError | None] | None:
        self._wait_for_builds(deadline)
        ended = [(plan, builds) for plan, builds in self._submitted if not unfinished(builds)]
        if self.device.is_cpu and len(ended) < len(self._submitted):
            self._submitted = ended
            self._pool.abort()
        if not ended:
            return None
        plan, builds = ended[0]
        self._submitted.remove((plan, builds))
        try:
            self._binaries(plan, builds)
        except CandidateError as failure:
            return plan, failure
        return plan, None

    def withdraw(self) -> None:
        for build in chain.from_iterable(builds for _, builds in self._submitted):
            build.cancel()
        if self._submitted and self.device.is_cpu:
            self._pool.abort()
        self._submitted.clear()

    def keep_only(self, plans: Sequence[Plan]) -> None:
        kept = [*plans, eviction(self.device)]
        self._pool.keep_only([*kept, _comparers(), *(plan for plan, _ in self._submitted)])
        self.drop(plans=self._loaded_plans - {plan.hash for plan in kept})

    def restart(self) -> None:
        if self._worker is not None:
            self._worker.close()
        self._worker, self._ready = None, False
        self._loaded_plans, self._loaded_problems = set(), set()

    def clock(self) -> Clock:
        if self._clock is None:
            with self._blaming_the_device():
                self._clock = calibrate(partial(self.read, None))
        return self._clock

    def load_problem(self, bench: int, request: Header, blobs: Sequence[Blob]) -> None:
        worker = self._connect()
        if bench not in self._loaded_problems:
            self._send_data(worker, request | {"problem": bench}, blobs)
            self._loaded_problems.add(bench)

    def drop(self, plans: set[str] | None = None, problems: set[int] | None = None) -> None:
        plans, problems = plans or set(), (problems or set()) & self._loaded_problems
        if self._worker is not None and (plans or problems):
            self._loaded_plans -= plans
            self._loaded_problems -= problems
            request = {"op": "drop", "plans": list(plans), "problems": list(problems)}
            try:
                self._worker.request(request, limit=self.limits.run, doing="clean-up")
            except CandidateError:
                self.restart()  # no result depends on it

    def run(
        self, request: Header, plans: Sequence[Plan], runs: int = 1, *, shows_output: bool = False
    ) -> Frame:
        """Sends a request that runs `plans`, loading them first. A broken guard fails it."""
        worker = self._connect()
        for plan in plans:
            self._load(worker, plan)
        if self.device.is_cpu:
            self._pool.wait_until_idle()
        reply, blobs = worker.request(request, limit=self.limits.run * runs, doing="the run")
        # Oclgrind only prints what it finds. Reading also keeps a chatty kernel's log short.
        output = worker.new_output(_PRINTED_BYTES)
        if output and self.device.implementation == "Oclgrind":
            raise CandidateError("wrong", output[:2000])
        if output and self.limits.printf and shows_output:
            print(f"[{' '.join(plans[0].steps[-1].options)}]", output, sep="\n", file=sys.stderr)
        if overrun := reply["overrun"]:
            raise CandidateError("wrong", f"it wrote outside the bounds of {overrun[0]}")
        return reply | {"printed": bool(output)}, blobs

    def binaries(self, plan: Plan) -> list[bytes]:
        """One for each of its programs."""
        return self._binaries(plan, self._start_builds(plan))

    def inspect(self, plan: Plan) -> list[Frame]:
        """What the driver tells of each step's kernel. Only the Python worker can."""
        worker = self._connect()
        requests = (
            {"op": "inspect", "source": s.source, "options": s.options, "entry": s.entry}
            for s in plan.steps
        )
        return [
            worker.request(each, limit=self._build_limit, doing="the build") for each in requests
        ]

    def read(
        self,
        bench: int | None,
        schedule: Schedule,
        restored: Sequence[str] = (),
        before: Plan | None = None,
    ) -> list[Reading]:
        """Before each run, and untimed, it resets the `restored` arrays and runs `before`."""
        entries = [(plan.hash, runs) for plan, runs in schedule]
        request: Header = {"op": "time", "problem": bench, "schedule": entries}
        request |= {"restore": restored, "guards": False, "before": before.hash if before else None}
        # Only single runs can be long; an entry of several lasts milliseconds in all.
        long_runs = max(1, sum(runs == 1 for _, runs in schedule))
        plans = [plan for plan, _ in schedule] + ([before] if before else [])

        def read() -> list[Reading]:
            reply, _ = self.run(request, plans, long_runs)
            return [(event, wall) for event, wall in reply["readings"]]

        if self._throttling is None:
            return read()
        return self._throttling.read([(bench, *entry) for entry in entries], read)

    def begin(self) -> WorkerProcess:
        """Starts the timing worker and the tuner's own programs, beside the first builds."""
        if self._worker is None:
            self._worker = self._spawn()
            self._pool.submit(_comparers())
            if self._clock is None:
                self._pool.submit(probe(0))
        return self._worker

    def _start_builds(self, plan: Plan, patience: float = math.inf) -> list[Build]:
        return [] if plan.obstacle(self.device) else self._pool.submit(plan, patience)

    def _wait_for_builds(self, deadline: float | None) -> None:
        """Until one plan is built. On a CPU it waits for all, since builds disturb timings."""
        is_waiting = any if self.device.is_cpu else all
        while is_waiting(building := [unfinished(builds) for _, builds in self._submitted]):
            seconds = None if deadline is None else max(0.0, deadline - time.monotonic())
            if not wait(chain.from_iterable(building), seconds, FIRST_COMPLETED).done:
                return

    def _binaries(self, plan: Plan, builds: Sequence[Build]) -> list[bytes]:
        if obstacle := plan.obstacle(self.device):
            raise CandidateError("launch_error", f"not launched: {obstacle}")
        return [build.result() for build in builds]

    def _load(self, worker: WorkerProcess, plan: Plan) -> None:
        if plan.hash not in self._loaded_plans:
            binaries = self.binaries(plan)
            request = {"op": "load_plan", "id": plan.hash, "plan": plan.without_sizing().to_json()}
            request["sources"] = plan.sources
            worker.request(request, binaries, limit=self._build_limit, doing="loading the build")
            self._loaded_plans.add(plan.hash)

    def _connect(self) -> WorkerProcess:
        if self._worker is not None and not self._worker.alive:
            self.restart()
        worker = self.begin()
        if not self._ready:
            self._greet(worker)
            with self._blaming_the_device():
                binaries = [build.result() for build in self._pool.submit(_comparers())]
            request = {"op": "load_comparers", "source": _comparers().steps[0].source}
            self._send_data(worker, request, binaries)
            self._ready = True
        return worker

    def _send_data(self, worker: WorkerProcess, request: Header, blobs: Sequence[Blob]) -> None:
        limit = START_LIMIT + sum(map(len, blobs)) / _SLOWEST_LOAD_BYTES_PER_SECOND
        with self._blaming_the_device():
            worker.request(request, blobs, limit=limit, doing="loading the data")

    def _spawn(self) -> WorkerProcess:
        return WorkerProcess(self._command)

    def _greet(self, worker: WorkerProcess) -> None:
        request = {"op": "hello", "version": VERSION, "device": self.device.key, "twin": self._twin}
        with self._blaming_the_device():
            worker.request(request, limit=START_LIMIT, doing="start-up")

    @contextmanager
    def _blaming_the_device(self) -> Iterator[None]:
        """Around work in which no candidate has a part."""
        try:
            yield
        except CandidateError as failure:
            raise NoDeviceError(
                f"cannot use {self.device.label}: {failure.summary}; check its driver and free "
                "memory, or choose another device"
            ) from failure


def _warn_of_ignored(variable: str) -> None:
    message = f"{variable} is set, but candidates are built only with the options in their plans"
    if variable.startswith("PYOPENCL"):
        message += " (to which tune_source and from_source add it)"
    warnings.warn(message, RuntimeWarning, stacklevel=1)


@cache
def _comparers() -> Plan:
    return Plan([Step(load_source("compare.cl"), "compare_bytes", (), (1,))])


def _builders(device: Device) -> int:
    """As many as cores and memory allow; beside a GPU, two cores are left to drive it."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    wanted = cores if device.is_cpu or cores <= 4 else cores - 2
    room = min(psutil.virtual_memory().available, device.global_mem_bytes // 2) // _BUILDER_BYTES
    return max(1, min(wanted, room, _MOST_BUILDERS))
