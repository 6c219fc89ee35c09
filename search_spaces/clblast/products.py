"""The problem of the three gemm families: our own gemm's, in either layout, with no batches."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tuner.clblast.calls import enums, sizes
from tuner.clblast.families import SWITCH, Overrides
from tuner.clblast.library import AS_IS, COLUMN_MAJOR, ROW_MAJOR, TRANSPOSED
from tuner.definition import Argument, Device, Field, Scalar, Shape, Values

from ..shared import matrices
from ..shared.common import pick, trial_offsets, with_offset
from .accuracy import library_tolerance

THRESHOLDS = (*range(0, 2048, 64), 2560, 3072, 4096)
SWITCH_PARAMETER = {SWITCH: (THRESHOLDS, "a product under this size cubed takes the direct kernel")}
ALWAYS_DIRECT = 2**20  # its cube still fits 64 bits
_USUAL_THRESHOLD = 896
_MIRRORED = {"m": "n", "trans_a": "trans_b", "lda": "ldb"}
_MIRRORED |= {right: left for left, right in _MIRRORED.items()}


def switch_at(threshold: int) -> Overrides:
    return {"gemm_routine": {SWITCH: threshold}}


def telling_thresholds(shapes: Sequence[Shape]) -> dict[int, int]:
    """For each count of shapes that can be sent to the direct kernel, the most usual threshold."""
    farthest_first = sorted(THRESHOLDS, key=lambda size: -abs(size - _USUAL_THRESHOLD))
    counts = {sum(s.m * s.n * s.k < size**3 for s in shapes): size for size in farthest_first}
    return dict(sorted(counts.items()))


def arguments(shape: Shape) -> list[Argument]:
    stored = _row_major(shape)
    a, b, c = (
        (*with_offset(name), sizes(matrices.matrix(stored, name).ld))
        for name in ("bac" if shape.column_major else "abc")
    )
    alpha, beta = Scalar("alpha", shape.dtype.name), Scalar("beta", shape.dtype.name)
    flags = (TRANSPOSED if flag else AS_IS for flag in (shape.trans_a, shape.trans_b))
    layout = enums(COLUMN_MAJOR if shape.column_major else ROW_MAJOR, *flags)
    return [layout, sizes(shape.m, shape.n, shape.k), alpha, *a, *b, beta, *c]


def awkward_shape(rng: np.random.Generator) -> dict[str, int]:
    values = matrices.awkward_shape(rng)
    if pick(rng, 0, 1):
        return {_MIRRORED.get(name, name): v for name, v in values.items()} | {"column_major": 1}
    return values


def large_shapes(device: Device) -> list[dict[str, int]]:
    """Whole tiles, which are used in place, and ragged ones, which are copied first."""
    unit = 256 if device.is_cpu else 1024
    whole = {"m": 2 * unit, "n": 3 * unit, "k": unit}
    ragged = {"m": 3 * unit + 1, "n": 2 * unit - 3, "k": unit + 7, "beta_zero": 0}
    return [whole, whole | {"column_major": 1, "trans_b": 1}, ragged]


def _row_major(shape: Shape) -> Shape:
    """In memory, a column-major product is the row-major one of its factors exchanged."""
    if not shape.column_major:
        return shape
    values = {f.name: shape.values[_MIRRORED.get(f.name, f.name)] for f in matrices.FIELDS}
    return Shape(matrices.FIELDS, values, shape.precision)


def _inputs(shape: Shape, rng: np.random.Generator) -> Values:
    """Any offset makes CLBlast copy the matrix first. The factors are those of its tuners."""
    offsets = {name: 0 if shape.aligned else at for name, at in trial_offsets(shape, "abc").items()}
    return {**offsets, "alpha": 2.0, "beta": 0.0 if shape.beta_zero else 2.0}


PROBLEM: dict[str, Any] = {
    "fields": (*matrices.FIELDS, Field("column_major", 0, choices=(0, 1))),
    "arrays": lambda shape: matrices.arrays(_row_major(shape)),
    "inputs": _inputs,
    "reference": lambda shape, values: matrices.reference(_row_major(shape), values),
    "tolerance": lambda shape: library_tolerance(shape, shape.k),
    "work": lambda shape: matrices.work(_row_major(shape)),
    "check_shape": lambda shape: matrices.check_shape(_row_major(shape)),
    "awkward_shape": awkward_shape,
    "large_shapes": large_shapes,
}
