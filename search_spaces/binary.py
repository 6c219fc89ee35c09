"""out = a OP b, element by element, on NCHW, C4 and C16 tensors."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition import EXACT, Field, InputError, Kernel, Shape, Tolerance

from .shared.common import ALIGNED, pick, trial_offsets
from .shared.elementwise import layouts
from .shared.elementwise.broadcast import broadcast_algorithm
from .shared.elementwise.operands import COMPARISONS, Operands
from .shared.elementwise.subgroup import subgroup_algorithm
from .shared.elementwise.vector import vector_algorithm

_NAMES = ("a", "b", "out")
_AXES = ("none", *("".join(axes) for n in range(1, 5) for axes in combinations("nchw", n)))
_EDGE_INTEGERS = (0, 1, -1, 2**31 - 1, -(2**31))


def _divide(a: NDArray[Any], b: NDArray[Any]) -> Any:
    if a.dtype.kind == "f":
        return a / b
    return (np.abs(a.astype(np.int64)) // np.abs(b.astype(np.int64))) * np.sign(a) * np.sign(b)


def _power(a: NDArray[Any], b: NDArray[Any]) -> Any:
    if a.dtype.kind == "f":
        return a**b
    return np.where((b < 0) & (np.abs(a) != 1), 0, a ** np.where(b < 0, b & 1, b))


_OPERATORS: dict[str, Callable[[NDArray[Any], NDArray[Any]], Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "min": np.minimum,
    "max": np.maximum,
    "pow": _power,
    "squared_difference": lambda a, b: np.square(a - b),
    "mod": np.mod,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}


def _operands(shape: Shape) -> Operands:
    tensors = {name: layouts.tensor(shape, name) for name in _NAMES}
    for name in "ab":
        if (axes := shape[f"{name}_repeats"]) != "none":
            tensors[name] = replace(tensors[name], repeats=axes)
    return Operands(shape, tensors, shape.op, shape.relu)


def _values(shape: Shape, name: str, rng: np.random.Generator) -> Any:
    """Inputs with ties for comparisons, extreme integers, or no NaN result. None means random."""
    sizes = _operands(shape).tensors[name].sizes
    if shape.op in COMPARISONS:
        return rng.integers(-2, 3, sizes, np.int8)
    if shape.precision == "int32":
        numbers = rng.integers(-99, 100, sizes, np.int32)
        edges = rng.integers(8, size=sizes, dtype=np.int8) == 0
        numbers[edges] = rng.choice(_EDGE_INTEGERS, np.count_nonzero(edges))
        return numbers
    if (name, shape.op) == ("a", "pow"):
        return rng.uniform(0.25, 4, sizes)
    if name == "b" and shape.op in ("div", "mod"):
        return rng.uniform(0.1, 1, sizes) * rng.choice((-1, 1), sizes)
    return None


def _inputs(shape: Shape, rng: np.random.Generator) -> dict[str, Any]:
    chosen = {name: data for name in "ab" if (data := _values(shape, name, rng)) is not None}
    return {**chosen, **trial_offsets(shape, _NAMES)}


def _reference(shape: Shape, values: Any) -> dict[str, NDArray[Any]]:
    operands = _operands(shape)
    wide = np.float32 if shape.precision == "fp16" else shape.dtype
    a, b = (operands.tensors[name].unpack(values[name]).astype(wide, copy=False) for name in "ab")
    with np.errstate(divide="ignore", over="ignore"):
        result = _OPERATORS[shape.op](a, b).astype(operands.arrays["out"].dtype, copy=False)
    if shape.relu:
        result = np.maximum(result, 0)
    return {"out": operands.out.pack(np.broadcast_to(result, (shape.n, shape.h, shape.w, shape.c)))}


def _tolerance(shape: Shape) -> Tolerance:
    return EXACT if shape.op in (*COMPARISONS, "min", "max") else Tolerance()


def _check_shape(shape: Shape) -> None:
    layouts.check_layouts(shape, _NAMES)
    if (operands := _operands(shape)).broadcasts and operands.layouts != {"nchw"}:
        raise InputError(
            "only nchw tensors are repeated along axes; leave out a_repeats and b_repeats"
        )


def _awkward_shape(rng: np.random.Generator) -> dict[str, int | str]:
    scalar = ("a", "b", "", "", "")[rng.integers(5)]
    values = layouts.awkward_layouts(rng, [name for name in _NAMES if name != scalar])
    if scalar:
        values[f"{scalar}_layout"] = "scalar"
    elif values.get("out_layout", values.get("layout", "nchw")) == "nchw" and rng.random() < 0.6:
        values |= {f"{name}_repeats": str(rng.choice(_AXES)) for name in "ab"}
    return values | {"op": str(rng.choice(list(_OPERATORS))), "relu": pick(rng, 0, 0, 1)}


KERNEL = Kernel(
    name="binary",
    summary="element-wise a OP b on NCHW, C4 and C16 tensors",
    algorithms=(
        vector_algorithm(_operands),
        subgroup_algorithm(_operands),
        broadcast_algorithm(_operands),
    ),
    fields=(
        *layouts.SIZE_FIELDS,
        Field("op", "add", choices=tuple(_OPERATORS)),
        Field("relu", 0, choices=(0, 1)),
        *layouts.layout_fields("a", "scalar"),
        *layouts.layout_fields("b", "scalar"),
        *layouts.layout_fields("out"),
        ALIGNED,
        *(Field(f"{name}_repeats", "none", choices=_AXES) for name in "ab"),
    ),
    arrays=lambda shape: _operands(shape).arrays,
    inputs=_inputs,
    reference=_reference,
    tolerance=_tolerance,
    work=lambda shape: _operands(shape).work,
    check_shape=_check_shape,
    default_shapes=lambda device: [
        {**layouts.default_sizes(device), "layout": layout} for layout in ("nchw", "c16")
    ],
    awkward_shape=_awkward_shape,
    precisions=("fp32", "fp16", "fp64", "int32"),
    any_shape=True,
    any_device=True,
    extreme_values=True,
)
