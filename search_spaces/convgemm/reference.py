"""The convolution in float64: unfolded a piece at a time, and multiplied by BLAS."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition import Shape

from ..shared.windows import axes

_PIECE_ELEMENTS = 1 << 21


def convolve(shape: Shape, x: NDArray[Any], w: NDArray[Any]) -> NDArray[np.float64]:
    down, across = axes(shape)
    weights = (w[:, :, ::-1, ::-1] if shape.flip else w).astype(np.float64)
    weights = weights.reshape(shape.groups, shape.k // shape.groups, -1)
    depth = shape.c * shape.r * shape.s
    rows = max(1, _PIECE_ELEMENTS // (depth * across.out))
    images = max(1, rows // down.out)
    y = np.empty((shape.n, *weights.shape[:2], down.out * across.out))
    for top in range(0, down.out, rows):
        bottom = min(top + rows, down.out)
        # The padding lies in the same places for every image, so it is zeroed once.
        piece = np.zeros((min(images, shape.n), shape.c, *w.shape[2:], bottom - top, across.out))
        for first in range(0, shape.n, images):
            source = x[first : first + images]
            columns = piece[: len(source)]
            for r, s in itertools.product(range(shape.r), range(shape.s)):
                to_rows, from_rows = down.overlap(r, top, bottom)
                to_columns, from_columns = across.overlap(s, 0, across.out)
                columns[:, :, r, s, to_rows, to_columns] = source[:, :, from_rows, from_columns]
            out = y[first : first + images, ..., top * across.out : bottom * across.out]
            np.matmul(weights, columns.reshape(*out.shape[:2], -1, out.shape[-1]), out=out)
    return y.reshape(shape.n, shape.k, down.out, across.out)
