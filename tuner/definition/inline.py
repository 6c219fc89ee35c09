"""Turns a kernel in hand, with its arguments and their expected values, into a definition."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tuner.definition.kernel import Algorithm, Array, Kernel, Tolerance
from tuner.definition.parameters import Config, Parameter, Params
from tuner.definition.plan import Argument, Buffer, Constant, Plan, Step
from tuner.definition.precision import PRECISIONS
from tuner.definition.shape import Shape, Value
from tuner.definition.sources import defines
from tuner.devices.device import Device
from tuner.errors import InputError

Launch = tuple[Sequence[int], Sequence[int] | None]


def inline_kernel(
    source: str,
    entry: str,
    params: Mapping[str, Sequence[Value]],
    args: Sequence[Any],
    expected: Mapping[int, Any] | None,
    grid: Callable[[Params], Launch],
    tolerance: float | None,
) -> Kernel:
    slots = [_slot(index, arg) for index, arg in enumerate(args)]
    data = {
        slot.name: arg for slot, arg in zip(slots, args, strict=True) if isinstance(slot, Buffer)
    }
    wanted = {f"arg{index}": value for index, value in (expected or {}).items()}
    for name in wanted.keys() - data.keys():
        raise InputError(f"expected names {name}, which is no array; use an array's index in args")
    outputs = list(data if expected is None else wanted)
    arrays = {
        name: Array(array.shape, array.dtype, "inout" if name in outputs else "input")
        for name, array in data.items()
    }

    def plan(config: Config, shape: Shape, device: Device) -> Plan:
        values = {**config}
        global_size, local_size = grid(values)
        return Plan([Step(source, entry, slots, global_size, local_size, defines(values))])

    return Kernel(
        name=entry,
        algorithms=[Algorithm([_parameter(*item) for item in params.items()], plan)],
        arrays=lambda shape: arrays,
        inputs=lambda shape, rng: data,
        reference=None if expected is None else lambda shape, inputs: wanted,
        precisions=[_loosest_precision([data[name].dtype for name in outputs])],
        tolerance=lambda shape: Tolerance(tolerance),
    )


def _slot(index: int, arg: object) -> Argument:
    if isinstance(arg, np.ndarray) and arg.size and arg.dtype.kind in "fciub":
        return Buffer(f"arg{index}")
    if isinstance(arg, np.number):
        parts = np.array([arg]).view(arg.real.dtype)
        return Constant(parts.dtype.name, parts.tolist())
    raise InputError(
        f"args[{index}] is {type(arg).__name__}, whose size in OpenCL is unknown; pass a NumPy "
        "array of numbers, or a NumPy scalar such as np.int32(n)"
    )


def _parameter(name: str, values: Sequence[Any]) -> Parameter:
    plain = [value.item() if isinstance(value, np.generic) else value for value in values]
    if not plain or isinstance(values, str):
        raise InputError(f"the parameter {name} has no list of values; give it at least one")
    for value in plain:
        defines({name: value})
    return Parameter(name, list(dict.fromkeys(plain)))


def _loosest_precision(dtypes: Sequence[np.dtype[Any]]) -> str:
    present = [name for name, precision in PRECISIONS.items() if precision.dtype in dtypes]
    return max(present, key=lambda name: PRECISIONS[name].error_limit, default="int32")
