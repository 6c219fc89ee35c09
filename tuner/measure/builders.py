"""A pool of build processes. Threads would not do: drivers compile under one lock."""

import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from tuner.definition.plan import Plan
from tuner.measure.backend import CandidateError
from tuner.measure.process import WorkerProcess

Program = tuple[str, tuple[str, ...]]
Build = Future[bytes]
# Compilers leak memory; a builder is replaced before that adds up.
_BUILDS_PER_PROCESS = 200
_SPARE_BINARIES = 128


@dataclass(eq=False)
class _Builder:
    process: WorkerProcess | None = None
    builds: int = 0

    def stop(self) -> None:
        if self.process is not None:
            self.process.close()
        self.process, self.builds = None, 0


class BuildPool:
    """`start` spawns a worker and `greet` waits until it is ready; builders start on demand."""

    def __init__(
        self,
        start: Callable[[], WorkerProcess],
        greet: Callable[[WorkerProcess], None],
        size: int,
        limit: float,
    ) -> None:
        self.size, self._start, self._greet, self._limit = size, start, greet, limit
        self._builders = [_Builder() for _ in range(size)]
        self._idle = list(self._builders)
        self._threads = ThreadPoolExecutor(size, "build")
        # Plans often share a program: a helper step, or parameters that only change the launch.
        self._builds: dict[Program, Build] = {}
        self._seconds: dict[Program, float] = {}
        self._aborting = False

    def submit(self, plan: Plan, patience: float = math.inf) -> list[Build]:
        """One build for each of its programs. A program is built again only after a failure."""
        for program in plan.programs:
            build = self._builds.pop(program, None)  # so that the latest used come last
            if build is None or build.cancelled() or (build.done() and build.exception()):
                build = self._threads.submit(self._build, program, min(patience, self._limit))
            self._builds[program] = build
        return [self._builds[program] for program in plan.programs]

    def take_seconds(self, plan: Plan) -> float:
        """A program that plans share counts for the first to ask."""
        return sum(self._seconds.pop(program, 0.0) for program in plan.programs)

    def keep_only(self, plans: Iterable[Plan]) -> None:
        """Frees the binaries of other plans, except for the latest used."""
        kept = {program for plan in plans for program in plan.programs}
        spare = [each for each, build in self._builds.items() if build.done() and each not in kept]
        for program in spare[:-_SPARE_BINARIES]:
            del self._builds[program]
            self._seconds.pop(program, None)

    def wait_until_idle(self) -> None:
        wait(unfinished(self._builds.values()))

    def abort(self) -> None:
        """Ends every build now, at the price of restarting the builders that were busy."""
        self._aborting = True
        running = [build for build in self._builds.values() if not build.cancel()]
        while wait(running, timeout=0.02).not_done:
            for builder in self._builders:
                if builder not in self._idle and (process := builder.process):
                    process.kill()
        self._aborting = False

    def close(self) -> None:
        self.abort()
        self._threads.map(_Builder.stop, self._builders)
        self._threads.shutdown()

    def _build(self, program: Program, limit: float) -> bytes:
        builder = self._idle.pop()  # there is one for each thread
        try:
            return self._request(builder, program, limit)
        except CandidateError as failure:
            is_diagnosed = failure.status == "build_error" and "error:" in failure.message
            if is_diagnosed or failure.status == "timeout" or self._aborting:
                raise
            # The compiler's log names no error in the source. The cause may be an earlier build,
            # or a clash in the driver's cache.
            builder.stop()
            return self._request(builder, program, limit)
        finally:
            self._idle.append(builder)

    def _request(self, builder: _Builder, program: Program, limit: float) -> bytes:
        if builder.process and (not builder.process.alive or builder.builds >= _BUILDS_PER_PROCESS):
            builder.stop()
        if builder.process is None:
            builder.process = self._start()
            self._greet(builder.process)
        builder.builds += 1
        request = {"op": "build", "source": program[0], "options": program[1]}
        started = time.monotonic()
        try:
            _, [binary] = builder.process.request(request, limit=limit, doing="the build")
        finally:
            self._seconds[program] = time.monotonic() - started
        return binary


def unfinished(builds: Iterable[Build]) -> list[Build]:
    return [build for build in builds if not build.done()]
