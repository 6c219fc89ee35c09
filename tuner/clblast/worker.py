"""A worker that also runs the plans that call CLBlast."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import pyopencl as cl

from tuner.clblast.calls import arguments_of, is_timed_by_wall_clock
from tuner.clblast.library import Library, StatusError, library_hash, library_path
from tuner.definition.plan import Buffer, LibraryCall, Plan, Scalar
from tuner.execution.launcher import Launcher, LaunchError
from tuner.execution.programs import BuildError
from tuner.measure.protocol import Frame, Header
from tuner.measure.worker.server import Worker, serve

_MOST_PROGRAMS = 100


class LibraryLauncher(Launcher):
    """`prepare` puts the plan's setting in force, and gives the library that has it."""

    def __init__(self, plan: Plan, call: LibraryCall, prepare: Callable[[], Library]) -> None:
        self.plan, self._prepare, self._step = plan, prepare, plan.steps[0]
        self._call = call

    @property
    def slot_names(self) -> list[str]:
        return [arg.name for arg in self._step.args if isinstance(arg, Buffer | Scalar)]

    def bind(self, values: Mapping[str, Any]) -> None:
        self._library, self._arguments = self._prepare(), arguments_of(self._step, values)

    def enqueue(
        self,
        queue: cl.CommandQueue,
        wait_for: Sequence[cl.Event] | None = None,
        *,
        out_of_order: bool = False,
        again: bool = False,
    ) -> list[cl.Event]:
        return [
            self._library.call(self._call.routine, self._call.precision, queue, self._arguments)
        ]


class ClblastWorker(Worker):
    def __init__(self) -> None:
        super().__init__()
        self._compiled: dict[str, Library] = {}

    def build(self, request: Header, blobs: list[bytes]) -> Frame:
        """The library takes no binary, but a driver with a cache on disk now has this build."""
        if not request["source"].startswith('{"library"'):  # OpenCL C, not a LibraryCall's text
            return super().build(request, blobs)
        device = self._description
        if not (device.is_cpu and device.implementation == "Intel"):  # which has no such cache
            self._prepared(LibraryCall(**json.loads(request["source"])))
            self._forget_programs()
        return {}, [b""]

    def load_plan(self, request: Header, blobs: list[bytes]) -> Frame:
        plan = Plan.from_json(request["plan"], request["sources"])
        if (call := plan.steps[0].call) is None:
            return super().load_plan(request, blobs)
        if call.library != library_hash():
            raise LaunchError("this plan is for another build of CLBlast; tune it again")
        if len(self._compiled) > _MOST_PROGRAMS:
            self._forget_programs()
        self._prepared(call)
        self._launchers[request["id"]] = LibraryLauncher(plan, call, partial(self._prepared, call))
        return {}, []

    def time(self, request: Header, blobs: list[bytes]) -> Frame:
        reply, _ = super().time(request, blobs)
        for index, (plan, _) in enumerate(request["schedule"]):
            if is_timed_by_wall_clock(self._launchers[plan].plan):
                reply["readings"][index] = 0.0, reply["readings"][index][1]
        return reply, []

    def _prepared(self, call: LibraryCall) -> Library:
        library = _library_for(frozenset(call.overrides))
        library.override(self._device, call.precision, call.overrides)
        if call.text not in self._compiled:
            try:
                library.compile(call.routine, call.precision, self._queue)
            except StatusError as error:
                raise BuildError(str(error)) from error
            self._compiled[call.text] = library
        return library

    def _forget_programs(self) -> None:
        for library in set(self._compiled.values()):
            library.forget_programs()
        self._compiled.clear()


@cache
def _library_for(families: frozenset[str]) -> Library:
    """Only these families are ever overridden in it, so all the others stay stock."""
    return Library.private_copy(library_path())


if __name__ == "__main__":
    serve(ClblastWorker())
