"""One device's processes: a pool of builders that feeds one timing worker."""

import os
import sys
import time
import warnings
from collections.abc import Sequence
from concurrent.futures import ALL_COMPLETED, FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Self

import psutil

from tuner.definition.plan import Plan, Step
from tuner.devices.device import Device
from tuner.errors import InputError, NoDeviceError
from tuner.measure.backend import CandidateError, Schedule
from tuner.measure.builders import Binaries, BuildPool
from tuner.measure.clock import Clock, Reading, ThrottleMonitor, calibrate, eviction, probe
from tuner.measure.process import BUILD_OPTION_VARIABLES, PYTHON_WORKER, Connection, WorkerProcess
from tuner.measure.protocol import VERSION, Blob, Frame, Header
from tuner.source.includes import load_source

START_LIMIT = 60.0
_BUILDER_BYTES = 1 << 30
_MOST_BUILDERS = 16
_PRINTED_BYTES = 1 << 16


@dataclass(frozen=True)
class Limits:
    """Seconds for one run of a candidate, and for one build."""

    run: float = 30.0
    build: float = 60.0
    launch_ms: float | None = None
    """The longest launch that a candidate may have."""
    cooldown: float | None = None
    """Seconds to pause when the device throttles."""
    printf: bool = False
    """Whether to show what each candidate prints when it is first checked."""

    @classmethod
    def of(
        cls,
        timeout: float,
        build_timeout: float | None = None,
        cooldown: float | None = None,
        launch_ms: float | None = None,
        printf: bool = False,
    ) -> "Limits":
        if launch_ms is not None and not launch_ms > 0:
            raise InputError(f"--max-launch-ms {launch_ms:g} is not above 0; write it as 500")
        build = max(10.0, 2 * timeout) if build_timeout is None else build_timeout
        return cls(timeout, build, launch_ms, cooldown, printf)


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
        builders = builders or _builders(device)
        self._pool = BuildPool(self._spawn, self._greet, builders, self.limits.build)
        self._throttling = ThrottleMonitor(self.limits.cooldown) if self.limits.cooldown else None
        self._submitted: dict[Future[Binaries], Plan] = {}
        self._binaries: dict[str, Binaries] = {}
        self._comparers: Future[Binaries] | None = None
        self._clock: Clock | None = None
        self._worker: Connection | None = None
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

    def submit(self, plan: Plan) -> None:
        self.begin()
        self._submitted[self._start_build(plan)] = plan

    def next_built(self, deadline: float | None) -> tuple[Plan, CandidateError | None] | None:
        seconds = None if deadline is None else max(0.0, deadline - time.monotonic())
        until = ALL_COMPLETED if self.device.is_cpu else FIRST_COMPLETED
        done, building = wait(self._submitted, seconds, until)
        if building and self.device.is_cpu:
            self._submitted = {f: plan for f, plan in self._submitted.items() if f in done}
            self._pool.abort()
        if not done:
            return None
        future = next(future for future in self._submitted if future in done)
        plan = self._submitted.pop(future)
        try:
            self._binaries[plan.hash] = future.result()
        except CandidateError as failure:
            return plan, failure
        return plan, None

    def withdraw(self) -> None:
        for future in self._submitted:
            future.cancel()
        if self._submitted and self.device.is_cpu:
            self._pool.abort()
        self._submitted.clear()

    def keep_only(self, plans: Sequence[Plan]) -> None:
        kept = {plan.hash for plan in (*plans, eviction(self.device))}
        self._binaries = {key: value for key, value in self._binaries.items() if key in kept}
        self.drop(plans=self._loaded_plans - kept)

    def restart(self) -> None:
        if self._worker is not None:
            self._worker.close()
        self._worker, self._ready = None, False
        self._loaded_plans, self._loaded_problems = set(), set()

    def clock(self) -> Clock:
        if self._clock is None:
            try:
                self._clock = calibrate(lambda schedule: self.read(None, schedule))
            except CandidateError as failure:
                raise self._unusable(failure) from failure
        return self._clock

    def load_problem(self, bench: int, request: Header, blobs: Sequence[Blob]) -> None:
        self._connect()
        if bench not in self._loaded_problems:
            self._housekeeping(request | {"problem": bench}, blobs)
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
        """Sends a request that runs `plans`, loading them first."""
        worker = self._connect()
        for plan in plans:
            self._load(worker, plan)
        if self.device.is_cpu:
            self._pool.wait_until_idle()
        reply = worker.request(request, limit=self.limits.run * runs, doing="the run")
        # Oclgrind only prints what it finds. Reading also keeps a chatty kernel's log short.
        output = worker.new_output(_PRINTED_BYTES)
        if output and self.device.implementation == "Oclgrind":
            raise CandidateError("wrong", output[:2000])
        if output and self.limits.printf and shows_output:
            print(f"[{' '.join(plans[0].steps[-1].options)}]", output, sep="\n", file=sys.stderr)
        return reply

    def read(
        self,
        bench: int | None,
        schedule: Schedule,
        restored: Sequence[str] = (),
        before: Plan | None = None,
    ) -> list[Reading]:
        """Before each run, and untimed, it resets the `restored` arrays and runs `before`."""
        read = partial(self._read, bench, schedule, restored, before)
        if self._throttling is None:
            return read()
        return self._throttling.read([(bench, plan.hash, runs) for plan, runs in schedule], read)

    def _read(
        self, bench: int | None, schedule: Schedule, restored: Sequence[str], before: Plan | None
    ) -> list[Reading]:
        entries = [(plan.hash, runs) for plan, runs in schedule]
        request: Header = {"op": "time", "problem": bench, "schedule": entries}
        request |= {"restore": restored, "guards": False, "before": before.hash if before else None}
        # Only single runs can be long; an entry of several lasts milliseconds in all.
        long_runs = max(1, sum(runs == 1 for _, runs in schedule))
        plans = [plan for plan, _ in schedule] + ([before] if before else [])
        reply, _ = self.run(request, plans, long_runs)
        return [(event, wall) for event, wall in reply["readings"]]

    def begin(self) -> None:
        """Starts the timing worker and the tuner's own programs, beside the first builds."""
        if self._comparers is None:
            self._worker = self._spawn()
            self._comparers = self._pool.submit(_comparers())
            self._pool.submit(probe(0))

    def _start_build(self, plan: Plan) -> Future[Binaries]:
        settled: Future[Binaries] = Future()
        if obstacle := plan.obstacle(self.device):
            settled.set_exception(CandidateError("launch_error", f"not launched: {obstacle}"))
        elif plan.hash in self._binaries:
            settled.set_result(self._binaries[plan.hash])
        else:
            return self._pool.submit(plan)
        return settled

    def _load(self, worker: Connection, plan: Plan) -> None:
        if plan.hash not in self._loaded_plans:
            binaries = self._binaries[plan.hash] = self._start_build(plan).result()
            request = {"op": "load_plan", "id": plan.hash, "plan": plan.without_sizing().to_json()}
            # Plans with one hash may differ in comments, so the binaries go by position.
            blobs = list(binaries.values())
            request["sources"] = plan.sources
            worker.request(request, blobs, limit=self.limits.build, doing="loading the build")
            self._loaded_plans.add(plan.hash)

    def _connect(self) -> Connection:
        self.begin()
        if self._worker is None or not self._worker.alive:
            self.restart()
            self._worker = self._spawn()
        if not self._ready:
            self._greet(self._worker)
            assert self._comparers is not None
            if self._comparers.cancelled() or self._comparers.exception():
                self._comparers = self._pool.submit(_comparers())
            try:
                binaries = self._comparers.result()
            except CandidateError as failure:
                raise self._unusable(failure) from failure
            request = {"op": "load_comparers", "source": _comparers().steps[0].source}
            self._housekeeping(request, list(binaries.values()))
            self._ready = True
        return self._worker

    def _housekeeping(self, request: Header, blobs: Sequence[Blob]) -> None:
        assert self._worker is not None
        limit = START_LIMIT + sum(map(len, blobs)) / 1e7
        try:
            self._worker.request(request, blobs, limit=limit, doing="loading the data")
        except CandidateError as failure:
            raise self._unusable(failure) from failure

    def _spawn(self) -> Connection:
        return WorkerProcess(self._command)

    def _greet(self, worker: Connection) -> None:
        request = {"op": "hello", "version": VERSION, "device": self.device.key, "twin": self._twin}
        try:
            worker.request(request, limit=START_LIMIT, doing="start-up")
        except CandidateError as failure:
            raise self._unusable(failure) from failure

    def _unusable(self, failure: CandidateError) -> NoDeviceError:
        return NoDeviceError(
            f"cannot use {self.device.label}: {failure.summary}; check its driver and free memory, "
            "or choose another device"
        )


def _warn_of_ignored(variable: str) -> None:
    message = f"{variable} is set, but candidates are built only with the options in their plans"
    if variable.startswith("PYOPENCL"):
        message += " (to which tune_source and from_source add it)"
    warnings.warn(message, RuntimeWarning, stacklevel=1)


def _comparers() -> Plan:
    return Plan([Step(load_source("compare.cl"), "compare_bytes", (), (1,))])


def _builders(device: Device) -> int:
    """As many as cores and memory allow; beside a GPU, two cores are left to drive it."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    wanted = (cores or 1) - (0 if device.is_cpu or (cores or 1) <= 4 else 2)
    room = min(psutil.virtual_memory().available, device.global_mem_bytes // 2) // _BUILDER_BYTES
    return max(1, min(wanted, room, _MOST_BUILDERS))
