"""What the benchmarks of binary and prelu share."""

from collections.abc import Callable, Iterator
from typing import Any

from pyopencl.array import to_device

from benchmarks.bandwidth import device_copy
from benchmarks.contest import Contender, opencl_contender
from benchmarks.harness import OURS, Case
from tuner.ops.packed import Packed


def operand(case: Case, name: str, data: Any = None) -> Any:
    """The case's array `name` on the device, or else `data`, as `tuner.ops` takes it."""
    data = to_device(case.queue, case.problem.values[name]) if data is None else data
    fields: Any = case.shape.values
    if fields.get(f"{name}_layout") not in ("c4", "c16"):
        return data
    return Packed(data, fields["c"], (fields[f"{name}_left"], fields[f"{name}_right"]))


def beside_copy(case: Case, call: Callable[..., Any]) -> Iterator[Contender]:
    assert case.problem.expected is not None
    expected = case.problem.expected["out"]

    def ours(out: Any) -> None:
        call(out=operand(case, "out", out))

    yield opencl_contender(OURS, case.queue, ours, expected, expected.dtype, case.work)
    yield device_copy(case.queue, case.work)
