"""The process that runs one device's jobs. It stops as soon as its input is closed."""

import _thread
import os
import pickle
import queue
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, cast

from tuner.definition.shape import Shape
from tuner.errors import TunerError
from tuner.fleet.job import Call, Job
from tuner.tuning.budget import Result, unobserved
from tuner.tuning.task_store import TaskStore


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


class _RemoteStore:
    """Stands for a task's store or a trial store. Only the client touches the database."""

    def __init__(self, client: _Client, *place: Any) -> None:
        self._client, self._place = client, place

    def trial_store(self, shape: Shape | None = None) -> "_RemoteStore":
        return _RemoteStore(self._client, True, shape)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *arguments: self._client.ask(Call(method, arguments, *self._place))


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt, BrokenPipeError), ExitStack() as resources:
        client, backend = _Client(), None
        store = cast(TaskStore, _RemoteStore(client))
        scratch = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="tuner-")))
        job: Job = client.receive()
        while True:
            outcome: list[Result] | TunerError
            try:
                task = job.make_task(job.kernel.load(scratch))
                backend = backend or resources.enter_context(task.backend(job.slot, job.limits))
                outcome = task.run(backend, job.effort, store, unobserved)
            except TunerError as error:
                outcome = error
            job = client.ask(outcome)


if __name__ == "__main__":
    _serve()
