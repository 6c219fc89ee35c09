"""Times a few candidates in the caller's process, and remembers the best.

cpp/include/tuned/pick.hpp does the same, and writes the same kind of file.
"""

import json
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from tuner.definition.kernel import Kernel
from tuner.definition.plan import Plan
from tuner.definition.problem import make_problem
from tuner.definition.shape import Shape, is_floating
from tuner.devices.device import IDENTITY
from tuner.devices.discovery import describe
from tuner.errors import InputError, TunerError
from tuner.execution.launcher import Launcher, LaunchError, allocate
from tuner.execution.programs import BuildError
from tuner.files import write_atomically
from tuner.locations import cache_folder
from tuner.runtime.binaries import cached_program
from tuner.runtime.matching import Choice
from tuner.source.hashes import text_hash

MARK = "opencl_tuner_picks"
_MOST_RUNS = 20
_LEAST_GAIN = 1.02  # below it, the order of the candidates decides
_WORST_ELEMENT = 8  # times the tolerance
Outputs = dict[str, NDArray[Any]]


def pick(
    kernel: Kernel,
    shape: Shape,
    handle: cl.Device,
    default: Choice,
    candidates: Sequence[Choice],
    seconds: float,
) -> Choice:
    """The fastest that agrees with the default. None is started after `seconds`."""
    started, device = time.monotonic(), describe(handle)
    choices = {each.plan.hash: each for each in (default, *candidates)}
    head = {MARK: 1, "kernel": kernel.name, "precision": shape.precision, "shape": shape.canonical}
    head["device"] = {name: getattr(device, name) for name in (*IDENTITY, "type", "driver")}
    file = cache_folder() / "picks" / f"{text_hash(json.dumps([head, list(choices)]))}.json"
    trials: dict[str, dict[str, Any]] = {}
    with suppress(OSError, ValueError, LookupError, TypeError):
        known = json.loads(file.read_bytes())
        trials = {each["id"]: each for each in known["trials"] if each["status"] != "ok"}
        return choices[known["picked"]]

    def note(key: str, status: str, time_ms: float | None = None, picked: str = "") -> None:
        trials[key] = {
            "id": key,
            "params": choices[key].params,
            "status": status,
            "time_ms": time_ms,
        }
        write_atomically(file, json.dumps(head | {"picked": picked, "trials": [*trials.values()]}))

    bench = _Bench(kernel, shape, handle)
    share, best = seconds / (8 * len(choices)), default.plan.hash
    note(best, "ok", best_ms := bench.time(default.plan, share))
    for key, choice in choices.items():
        if key in trials or time.monotonic() - started > seconds:
            continue
        note(key, "crash")  # this stays if it takes the process down, or hangs until it is killed
        try:
            time_ms = bench.time(choice.plan, share)
        except (BuildError, LaunchError, cl.Error) as error:
            note(key, "build_error" if isinstance(error, BuildError) else "launch_error")
        except _WrongError:
            note(key, "wrong")
        else:
            note(key, "ok", time_ms)
            if time_ms * _LEAST_GAIN < best_ms:
                best, best_ms = key, time_ms
    note(best, "ok", best_ms, picked=best)
    return choices[best]


class _WrongError(TunerError):
    pass


class _Bench:
    """It has a context of its own, which a faulty candidate may leave unusable.

    The first plan that it runs gives the expected outputs.
    """

    def __init__(self, kernel: Kernel, shape: Shape, device: cl.Device) -> None:
        self._problem = make_problem(replace(kernel, reference=None), shape)
        if any(each.image for each in self._problem.arrays.values()):
            raise InputError("picking takes buffers, and this kernel has an image; tune it")
        self._context = cl.Context([device])
        self._queue = cl.CommandQueue(self._context)
        self._expected: Outputs | None = None

    def time(self, plan: Plan, seconds: float) -> float:
        """The least milliseconds of some runs, after one that is checked."""
        context, queue, arrays = self._context, self._queue, self._problem.arrays
        programs = {each: cached_program(context, queue.device, *each) for each in plan.programs}
        launcher = Launcher(plan, programs, queue.device)
        memory: dict[str, Any] = {
            name: allocate(context, each) for name, each in plan.owned.items()
        }
        for name, array in arrays.items():
            start = self._problem.values.get(name)
            start = np.full(array.bytes, 0xFF, np.uint8) if start is None else start.view(np.uint8)
            flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
            memory[name] = cl.Buffer(context, flags, hostbuf=start)
        offsets = {f"{name}_offset": 0 for name in arrays}
        launcher.bind({**offsets, **self._problem.values, **memory})
        launcher.enqueue(queue)
        self._check(lambda name, data: cl.enqueue_copy(queue, data, memory[name]))
        best, deadline = math.inf, time.monotonic() + seconds
        for _ in range(_MOST_RUNS):
            begun = time.perf_counter()
            launcher.enqueue(queue, again=True)
            queue.finish()
            best = min(best, 1e3 * (time.perf_counter() - begun))
            if time.monotonic() > deadline:
                break
        return best

    def _check(self, read: Callable[[str, Any], object]) -> None:
        problem, outputs = self._problem, {}
        for name in problem.outputs:
            read(name, data := np.empty(problem.arrays[name].bytes, np.uint8))
            outputs[name] = data.view(problem.arrays[name].dtype)
        self._expected = self._expected or outputs
        for name, got in outputs.items():
            wanted = self._expected[name]
            # Twice the tuner's limit, since the reference here is rounded too.
            limit = 2 * problem.limit_of(got.dtype) if is_floating(got.dtype) else 0
            if not (got.tobytes() == wanted.tobytes() or _agrees(got, wanted, limit)):
                raise _WrongError


def _agrees(got: NDArray[Any], wanted: NDArray[Any], limit: float) -> bool:
    """The largest difference is judged too, as a few wrong elements hardly move a large sum."""
    if not limit:
        return False
    got, wanted = (
        each.astype(complex if got.dtype.kind == "c" else float) for each in (got, wanted)
    )
    finite = np.isfinite(wanted)
    errors, sizes = np.abs(got[finite] - wanted[finite]), np.abs(wanted[finite])
    return bool(
        np.array_equal(got[~finite], wanted[~finite], equal_nan=True)
        and np.linalg.norm(errors) <= limit * np.linalg.norm(sizes)
        and errors.max(initial=0) <= _WORST_ELEMENT * limit * sizes.max(initial=0)
    )
