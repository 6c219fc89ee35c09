"""Winograd's method for 3 x 3 windows at stride 1, for GPUs, CPUs and matrix units."""

import numpy as np

from ..shared.common import pick
from .winograd_gemm import WINOGRAD_GEMM
from .winograd_tiled import WINOGRAD_TILED
from .winograd_vector import WINOGRAD_VECTOR

WINOGRAD = (WINOGRAD_TILED, WINOGRAD_VECTOR, *WINOGRAD_GEMM)


def awkward_winograd(rng: np.random.Generator) -> dict[str, int]:
    """A small image and a window that Winograd is offered on, each axis drawn by itself."""
    values = {"r": 3, "s": 3, "flip": pick(rng, 0, 1)}
    for size in "hw":
        dilation, pad = pick(rng, 1, 1, 1, 2, 3), pick(rng, 0, 1, 1, 1, 2, 3, 4)
        values |= {
            size: max(2 * (dilation - pad) + 1, pick(rng, 1, 2, 4, 7, 8, 12, 13, 14, 19)),
            f"pad_{size}": pad,
            f"dilation_{size}": dilation,
        }
    return values
