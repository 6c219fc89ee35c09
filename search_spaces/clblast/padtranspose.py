"""CLBlast's transpose of any matrix. Its gemm pads with the same setting."""

from tuner.definition import Config

from .copies import copy_kernel
from .parts import Tuned, group_fits, local_memory_fits, powers


def _tile_elements(c: Config) -> int:
    side: int = c.PADTRA_TILE * c.PADTRA_WPT
    return side * (side + int(c.PADTRA_PAD))


_FORM = Tuned(
    {
        "PADTRA_TILE": (powers(2, 64), "items along each side"),
        "PADTRA_WPT": (powers(1, 16), "an item's elements along each side"),
        "PADTRA_PAD": ((0, 1, 2), "padding of the tile's rows"),
    },
    (group_fits("PADTRA_TILE", "PADTRA_TILE"), local_memory_fits(_tile_elements)),
    lambda shape, device: [{"PADTRA_TILE": 16, "PADTRA_WPT": 2, "PADTRA_PAD": 1}],
)
KERNEL = copy_kernel(
    "padtranspose", "CLBlast's transpose of any matrix", _FORM, transposes=True, fast=False
)
