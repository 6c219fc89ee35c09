"""A pool of build processes. Threads would not do: drivers compile under one lock."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from tuner.definition.plan import Plan
from tuner.measure.backend import CandidateError
from tuner.measure.process import Connection

Program = tuple[str, tuple[str, ...]]
Binaries = dict[Program, bytes]
# Compilers leak memory; a builder is replaced before that adds up.
_BUILDS_PER_PROCESS = 200
_SHARED_BINARIES = 128


class _Builder:
    def __init__(self) -> None:
        self.process: Connection | None = None
        self.builds = 0
        self.busy = False

    def stop(self) -> None:
        if self.process is not None:
            self.process.close()
        self.process, self.builds = None, 0


class BuildPool:
    """`start` spawns a worker and `greet` waits until it is ready; builders start on demand."""

    def __init__(
        self,
        start: Callable[[], Connection],
        greet: Callable[[Connection], None],
        size: int,
        limit: float,
    ) -> None:
        self.size, self._start, self._greet, self._limit = size, start, greet, limit
        self._builders = [_Builder() for _ in range(size)]
        self._idle: queue.LifoQueue[_Builder] = queue.LifoQueue()
        for builder in self._builders:
            self._idle.put(builder)
        self._threads = ThreadPoolExecutor(size, "build")
        self._unfinished: set[Future[Binaries]] = set()
        # Plans often share a program: a helper step, or parameters that only change the launch.
        self._recent: dict[Program, Future[bytes]] = {}
        self._lock = threading.Lock()
        self._aborting = False

    def submit(self, plan: Plan) -> Future[Binaries]:
        if (binaries := self._at_hand(plan)) is not None:  # must not queue behind other builds
            settled: Future[Binaries] = Future()
            settled.set_result(binaries)
            return settled
        future = self._threads.submit(lambda: {p: self._binary(p) for p in plan.programs})
        self._unfinished = {each for each in self._unfinished if not each.done()} | {future}
        return future

    def wait_until_idle(self) -> None:
        wait(self._unfinished)

    def abort(self) -> None:
        """Ends every build now, at the price of restarting the builders that were busy."""
        self._aborting = True
        running = [future for future in self._unfinished if not future.cancel()]
        while wait(running, timeout=0.02).not_done:
            for builder in self._builders:
                if builder.busy and (process := builder.process):
                    process.kill()
        self._aborting = False

    def close(self) -> None:
        self.abort()
        self._threads.map(_Builder.stop, self._builders)
        self._threads.shutdown()

    def _at_hand(self, plan: Plan) -> Binaries | None:
        with self._lock:
            shared = {program: self._recent.get(program) for program in plan.programs}
            built = {p: each.result() for p, each in shared.items() if each and each.done()}
            self._recent |= {program: self._recent.pop(program) for program in built}
        return built if len(built) == len(shared) else None

    def _binary(self, program: Program) -> bytes:
        mine: Future[bytes] = Future()
        with self._lock:
            shared = self._recent[program] = self._recent.pop(program, mine)
            if len(self._recent) > _SHARED_BINARIES:
                del self._recent[next(iter(self._recent))]
        if shared is mine:
            try:
                mine.set_result(self._build(program))
            except BaseException as error:
                with self._lock:
                    self._recent.pop(program, None)
                mine.set_exception(error)
        return shared.result()

    def _build(self, program: Program) -> bytes:
        builder = self._idle.get()
        builder.busy = True
        try:
            try:
                return self._request(builder, program)
            except CandidateError as failure:
                refused = failure.status == "build_error" and "error:" in failure.message
                if refused or failure.status == "timeout" or self._aborting:
                    raise
            # No diagnostic blames the source: the cause may be an earlier build, or a clash in
            # the driver's cache.
            builder.stop()
            return self._request(builder, program)
        finally:
            builder.busy = False
            self._idle.put(builder)

    def _request(self, builder: _Builder, program: Program) -> bytes:
        if builder.process and (not builder.process.alive or builder.builds >= _BUILDS_PER_PROCESS):
            builder.stop()
        if builder.process is None:
            builder.process = self._start()
            self._greet(builder.process)
        builder.builds += 1
        request = {"op": "build", "source": program[0], "options": program[1]}
        return builder.process.request(request, limit=self._limit, doing="the build")[1][0]
