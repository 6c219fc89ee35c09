"""The process that runs one device's jobs. It stops as soon as its input is closed."""

import _thread
import os
import pickle
import queue
import signal
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, cast

from tuner.errors import TunerError
from tuner.fleet.job import Call, Job
from tuner.measure.backend import Backend
from tuner.store.records import Record, Trial
from tuner.tuning.budget import Result
from tuner.tuning.combined import CombinedSpace
from tuner.tuning.loop import tune
from tuner.tuning.shared import tune_shared


class _Client:
    """The link to the client."""

    def __init__(self) -> None:
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # what a definition prints must not enter the stream
        self._inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._closed = False
        threading.Thread(target=self._listen, daemon=True).start()

    def ask(self, message: object) -> Any:
        if self._closed:
            raise KeyboardInterrupt
        pickle.dump(pickle.dumps(message), self._output)
        self._output.flush()
        return self.receive()

    def receive(self) -> Any:
        if not (message := self._inbox.get()):
            raise KeyboardInterrupt
        return pickle.loads(message)

    def _listen(self) -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self._inbox.put(pickle.load(self._input))
        self._closed = True
        if sys.platform == "win32":  # no signal ends a wait there
            _thread.interrupt_main()
            self._inbox.put(b"")
        else:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


class _RemoteTrialStore:
    """Each call is answered by the client, which alone touches the database."""

    def __init__(self, client: _Client) -> None:
        self._client = client

    def trials(self) -> list[Trial]:
        return list(self._client.ask(Call("trials")))

    def record(self) -> Record | None:
        return cast(Record | None, self._client.ask(Call("record")))

    def begin(self, plan_hash: str) -> None:
        self._client.ask(Call("begin", (plan_hash,)))

    def abandon(self, plan_hash: str) -> None:
        self._client.ask(Call("abandon", (plan_hash,)))

    def deaths(self, plan_hash: str) -> int:
        return int(self._client.ask(Call("deaths", (plan_hash,))))

    def finish(self, trial: Trial) -> None:
        self._client.ask(Call("finish", (trial,)))

    def save(self, record: Record, replacing: Record | None) -> bool:
        return bool(self._client.ask(Call("save", (record, replacing))))

    def forget(self, statuses: Sequence[str]) -> None:
        self._client.ask(Call("forget", (statuses,)))


def _run(job: Job, backend: Backend, client: _Client, scratch: Path) -> Result | TunerError:
    try:
        space, stored = job.recipe.space(job.slot.device, scratch), _RemoteTrialStore(client)
        if isinstance(space, CombinedSpace):
            return tune_shared(
                space, backend, job.effort, stored, lambda _: None, job.priors, job.hints
            )
        return tune(space, backend, job.effort, stored, priors=job.priors, hints=job.hints)
    except TunerError as error:
        return error


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt, BrokenPipeError), ExitStack() as resources:
        client = _Client()
        scratch = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="tuner-")))
        job = client.receive()
        backend = resources.enter_context(job.recipe.backend(job.slot))
        while True:
            job = client.ask(_run(job, backend, client, scratch))


if __name__ == "__main__":
    _serve()
