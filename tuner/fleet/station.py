"""The process that runs one device's jobs. It stops as soon as its input is closed."""

import _thread
import os
import pickle
import queue
import signal
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, cast

from tuner.errors import TunerError
from tuner.fleet.job import Call, Job
from tuner.measure.backend import Backend
from tuner.tuning.job import Result
from tuner.tuning.ledger import TrialLog
from tuner.tuning.loop import tune
from tuner.tuning.recheck import doubted_verdicts


class _Client:
    """Stands in for the journal: any method is called on the client's."""

    def __init__(self) -> None:
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # what a definition prints must not enter the stream
        self._inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._closed = False
        threading.Thread(target=self._listen, daemon=True).start()

    def __getattr__(self, method: str) -> Any:
        return lambda *arguments: self.ask(Call(method, arguments))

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


def _run(job: Job, backend: Backend, client: _Client, scratch: Path) -> Result | TunerError:
    journal = cast(TrialLog, client)
    try:
        space = job.recipe.space(job.slot.device, scratch)
        stored = journal.record(), journal.trials()
        if doubted := doubted_verdicts(space, backend, *stored, job.effort.seed):
            client.forget(doubted)
        return tune(space, backend, job.effort, journal, priors=job.priors, hints=job.hints)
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
