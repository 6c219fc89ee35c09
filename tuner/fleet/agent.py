"""The process that runs one device's jobs. It and its workers end when its input closes."""

import pickle
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

from tuner.definition.shape import Shape
from tuner.errors import TunerError
from tuner.fleet.job import Call, Job
from tuner.measure.protocol import Channel
from tuner.tuning.budget import Result, unobserved
from tuner.tuning.task_store import TaskStore


class _Client(Channel):
    def ask(self, message: object) -> Any:
        self.send({}, [pickle.dumps(message)])
        return self.next_message()

    def next_message(self) -> Any:
        _, [message] = self.receive()
        return pickle.loads(message)


class _RemoteStore:
    """Stands for a task's store or a trial store. Only the client touches the database."""

    def __init__(self, client: _Client, *place: Any) -> None:
        self._client, self._place = client, place

    def trial_store(self, shape: Shape | None = None) -> "_RemoteStore":
        return _RemoteStore(self._client, True, shape)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *arguments: self._client.ask(Call(method, arguments, *self._place))


def _serve() -> None:
    scratch = tempfile.TemporaryDirectory(prefix="tuner-", ignore_cleanup_errors=True)
    client, backend = _Client(scratch.cleanup), None
    store = cast(TaskStore, _RemoteStore(client))
    job: Job = client.next_message()
    with scratch, ExitStack() as resources:
        while True:
            outcome: list[Result] | TunerError
            try:
                task = job.make_task(job.kernel.load(Path(scratch.name)))
                backend = backend or resources.enter_context(task.backend(job.slot, job.limits))
                outcome = task.run(backend, job.effort, store, unobserved)
            except TunerError as error:
                outcome = error
            job = client.ask(outcome)


if __name__ == "__main__":
    _serve()
