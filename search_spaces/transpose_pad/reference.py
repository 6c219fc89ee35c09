"""The inputs of a trial, and the transpose that they must give."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from tuner.definition import Shape, Values

from ..shared.common import ALIGNMENT_BYTES, round_up, trial_offsets
from .layout import Side, sides

_BLOCK = 128


def inputs(shape: Shape, rng: np.random.Generator) -> Values:
    # These factors leave one rounding in each result, so that every device gives the same bits.
    alpha = {"alpha": 0.5, "alpha_imag": -2.0} if shape.dtype.kind == "c" else {"alpha": -1.5}
    values: dict[str, Any] = {"alpha_imag": 0.0, **alpha, **trial_offsets(shape, ("src", "dst"))}
    if shape.listed:
        # Pairs that share a place in dst are the same pair, so that their order cannot matter.
        src, dst = (_shuffled(shape, side, rng) for side in sides(shape))
        _, first, same = np.unique(dst, return_index=True, return_inverse=True)
        values["offsets"] = np.stack([src[first][same], dst], axis=1)
    return values


def transposed(shape: Shape, values: Values) -> Values:
    src, dst = sides(shape)
    starts = np.arange(shape.batch)[:, None] * (src.stride, dst.stride)
    alpha = (
        complex(values["alpha"], values["alpha_imag"]) if values["alpha_imag"] else values["alpha"]
    )
    result = np.zeros(dst.size, shape.dtype)
    untouched = None if writes_everything(shape) else np.ones(dst.size, np.bool_)
    outside = _outside_triangle(shape, dst)
    for src_start, dst_start in values["offsets"] if shape.listed else starts:
        source = _matrix(values["src"], src, src_start)[: dst.cols, : dst.rows]
        target = _matrix(result, dst, dst_start)[: src.cols, : src.rows]
        for top in range(0, len(source), _BLOCK):  # in strips, which is kinder to the cache
            strip = source[top : top + _BLOCK]
            target[:, top : top + _BLOCK] = (alpha * (strip.conj() if shape.conjugate else strip)).T
        if untouched is not None:
            _matrix(untouched, dst, dst_start)[...] &= outside
    return {"dst": result if untouched is None else np.ma.masked_array(result, untouched)}


def writes_everything(shape: Shape) -> bool:
    dst = sides(shape)[1]
    is_dense = dst.size == shape.batch * dst.rows * dst.cols
    return bool(is_dense and shape.triangle == "full" and not shape.listed)


def _outside_triangle(shape: Shape, dst: Side) -> Any:
    if shape.triangle == "full":
        return False
    if shape.triangle == "upper":
        return np.tri(dst.rows, dst.cols, -1, np.bool_)
    return ~np.tri(dst.rows, dst.cols, 0, np.bool_)


def _matrix(buffer: NDArray[Any], side: Side, start: int) -> NDArray[Any]:
    strides = (side.ld * buffer.itemsize, buffer.itemsize)
    return as_strided(buffer.reshape(-1)[start:], (side.rows, side.cols), strides)


def _shuffled(shape: Shape, side: Side, rng: np.random.Generator) -> NDArray[Any]:
    """Matrices spread over the buffer in random order; where it is crowded, some coincide."""
    unit = max(1, ALIGNMENT_BYTES // shape.dtype.itemsize) if shape.aligned else 1
    if side.cols % unit:  # such rows are never read as vectors of that size
        unit = int(np.gcd(unit, side.cols))
    room = side.size - side.span
    step = max(round_up(side.span, unit), room // max(1, shape.batch - 1) // unit * unit)
    return np.asarray(rng.permutation(shape.batch) % (room // step + 1) * step)
