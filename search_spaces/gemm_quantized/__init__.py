"""c[m][n] = a[m][k] times 4-bit or 8-bit block-quantised weights, in the layout of MatMulNBits."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition import Array, Field, InputError, Kernel, Shape, Values, Work

from ..shared import epilogue
from ..shared.common import ALIGNED, pick, trial_offsets
from ..shared.matrices import sum_tolerance
from .hopper import HOPPER
from .matrix import MATRIX
from .operands import weight_arrays
from .panel import PANEL
from .prefill import EXPANDING, TILED
from .skinny import SKINNY
from .vector import VECTOR

_REFERENCE_ELEMENTS = 1 << 18


@lru_cache(maxsize=4)  # a program's first call of a shape asks several times
def _arrays(shape: Shape) -> dict[str, Array]:
    return {
        "a": Array((shape.m, shape.k), shape.dtype),
        **weight_arrays(shape),
        "c": Array((shape.m, shape.n), shape.dtype, "output"),
        **epilogue.arrays(shape, shape.n, (shape.m, shape.n)),
    }


def _inputs(shape: Shape, rng: np.random.Generator) -> Values:
    """Any codes, with scales of either sign that leave the weights about as large as gemm's."""
    arrays, levels = _arrays(shape), 2**shape.bits
    values: dict[str, Any] = trial_offsets(shape, arrays) | {"weights_offset": np.int32(48)}
    for name, array in weight_arrays(shape).items():
        if array.dtype == "uint8":
            values[name] = np.frombuffer(rng.bytes(array.count), np.uint8)
        elif name == "scales":
            values[name] = rng.uniform(-1, 1, array.count) * (2 * math.sqrt(3) / levels)
        else:
            values[name] = rng.uniform(0.25, 0.75, array.count) * levels
    return values


def _codes(packed: NDArray[np.uint8], bits: int) -> NDArray[np.uint8]:
    parts = [packed & 15, packed >> 4] if bits == 4 else [packed]
    return np.stack(parts, axis=-1).reshape(*packed.shape[:-1], -1)


def dequantized(shape: Shape, values: Values, columns: slice) -> NDArray[np.float64]:
    weights = _codes(values["weights"][columns], shape.bits).astype(np.float64)
    if shape.zeros == "none":
        weights -= 2 ** (shape.bits - 1)
    else:
        zeros = values["zero_points"][columns]
        zeros = _codes(zeros, shape.bits) if shape.zeros == "packed" else zeros
        weights -= zeros[:, : weights.shape[1], None].astype(np.float64)
    weights *= values["scales"][columns, :, None].astype(np.float64)
    return weights.reshape(len(weights), -1)[:, : shape.k]


def _reference(shape: Shape, values: Values) -> Values:
    a, sums = values["a"].astype(np.float64), np.empty((shape.m, shape.n))
    count = max(shape.m, _REFERENCE_ELEMENTS // shape.k)
    for columns in (slice(first, first + count) for first in range(0, shape.n, count)):
        sums[:, columns] = a @ dequantized(shape, values, columns).T
    return {"c": epilogue.finished(shape, values, sums, -1)}


def _work(shape: Shape) -> Work:
    moved = sum(array.bytes for array in _arrays(shape).values())
    return Work(2 * shape.m * shape.n * shape.k, moved)


def _check_shape(shape: Shape) -> None:
    if shape.block < 16 or shape.block.bit_count() != 1:
        raise InputError(f"block={shape.block} is no power of two from 16 up; correct it")


def _awkward_shape(rng: np.random.Generator) -> Values:
    return epilogue.awkward(rng) | {
        "m": pick(rng, 1, 1, 2, 3, 7, 16, 17, 33),
        "n": pick(rng, 1, 2, 7, 8, 17, 33, 65),
        "k": pick(rng, 1, 7, 16, 33, 64, 100, 128, 129, 264, 384),
        "bits": pick(rng, 4, 4, 8),
        "block": pick(rng, 16, 32, 32, 64, 128, 256),
        "zeros": str(rng.choice(["none", "packed", "float"])),
        "aligned": pick(rng, 0, 1, 1),
    }


KERNEL = Kernel(
    name="gemm_quantized",
    summary="matrix product with 4-bit or 8-bit block-quantised weights",
    algorithms=(SKINNY, PANEL, VECTOR, TILED, MATRIX, HOPPER, *EXPANDING),
    fields=(
        *(Field(name) for name in "mnk"),
        Field("bits", 4, choices=(4, 8)),
        Field("block", 32),
        Field("zeros", "none", choices=("none", "packed", "float")),
        ALIGNED,
        *epilogue.FIELDS,
    ),
    arrays=_arrays,
    inputs=_inputs,
    reference=_reference,
    tolerance=lambda shape: epilogue.tolerance(shape, sum_tolerance(shape, shape.k)),
    work=_work,
    check_shape=_check_shape,
    default_shapes=lambda device: [{"m": 1, "n": 4096, "k": 4096}],
    awkward_shape=_awkward_shape,
    precisions=("fp32", "tf32", "fp16", "bf16"),
    any_shape=True,
    any_device=True,
    extreme_values=True,
    run_time_sizes=("m", "n", "k"),
    minor_fields=epilogue.MINOR_FIELDS,
    cache="cold",
)
