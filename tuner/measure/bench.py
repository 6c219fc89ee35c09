"""One problem loaded in the timing worker."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition.plan import Plan, Scratch
from tuner.definition.problem import Problem
from tuner.errors import InputError, NoDeviceError, TunerError, first_error
from tuner.measure.backend import CandidateError, Schedule
from tuner.measure.protocol import Header
from tuner.measure.verdict import Expectation, poisoned

if TYPE_CHECKING:
    from tuner.measure.opencl import OpenCLBackend


class WorkerBench:
    def __init__(self, backend: "OpenCLBackend", number: int, problem: Problem, default: Plan):
        self._backend, self._number = backend, number
        self._expectation = Expectation(problem)
        if problem.expected is None:
            self._expectation = Expectation(problem.expecting(self._outputs_of(default)))
            self.close()

    def check(self, plan: Plan) -> float:
        on_host = self._expectation.problem.compare is not None
        return self._expectation.judge(*self._run(plan, read=on_host))

    def time(self, schedule: Schedule) -> list[float]:
        clock = self._backend.clock()
        self._load()
        readings = self._backend.read(self._number, schedule)
        return [
            clock.milliseconds(reading, len(plan.steps) - len(plan.preparation.steps))
            for reading, (plan, _) in zip(readings, schedule, strict=True)
        ]

    def close(self) -> None:
        self._backend.drop(problems={self._number})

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

    def _run(self, plan: Plan, *, read: bool) -> tuple[Header, dict[str, NDArray[Any]]]:
        """With `read`, fetches the outputs, and the plan's scratch buffers as bytes."""
        problem = self._expectation.problem
        scratch = [name for name, owned in plan.owned.items() if isinstance(owned, Scratch)]
        names = [*problem.outputs, *scratch] if read else []
        self._load()
        request = {"op": "check", "problem": self._number, "plan": plan.hash, "read": names}
        reply, blobs = self._backend.run(request, [plan])
        if (most := self._backend.limits.launch_ms) and reply["longest_ms"] > most:
            message = f"a launch took {reply['longest_ms']:.4g} ms, over the limit of {most:g} ms"
            raise CandidateError("timeout", message)
        outputs: dict[str, NDArray[Any]] = {}
        for name, blob in zip(names, blobs, strict=True):
            outputs[name] = np.frombuffer(blob, np.uint8)
            if array := problem.arrays.get(name):
                outputs[name] = outputs[name].view(array.dtype).reshape(array.shape)
        return reply, outputs

    def _outputs_of(self, default: Plan) -> dict[str, NDArray[Any]]:
        problem = self._expectation.problem
        try:
            reply, outputs = self._run(default, read=True)
            self._expectation.judge(reply, outputs)
        except CandidateError as failure:
            raise TunerError(
                f"the default configuration is the reference, but it failed ({failure.status}: "
                f"{first_error(failure.message)}); mend it, or give a reference"
            ) from failure
        if problem.compare is not None:
            return outputs
        return {n: np.ma.masked_array(outputs[n], poisoned(outputs[n])) for n in problem.outputs}
