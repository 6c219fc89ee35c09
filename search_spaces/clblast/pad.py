"""CLBlast's copy of any matrix. Its gemm pads with the same setting."""

from .copies import copy_kernel
from .parts import Tuned, group_fits, powers

_FORM = Tuned(
    {
        "PAD_DIMX": (powers(4, 256), "items along a row"),
        "PAD_DIMY": (powers(1, 32), "items along a column"),
        "PAD_WPTX": (powers(1, 8), "columns an item"),
        "PAD_WPTY": (powers(1, 8), "rows an item"),
    },
    (group_fits("PAD_DIMX", "PAD_DIMY"),),
    lambda shape, device: [{"PAD_DIMX": 64, "PAD_DIMY": 4, "PAD_WPTX": 2, "PAD_WPTY": 2}],
)
KERNEL = copy_kernel("pad", "CLBlast's copy of any matrix", _FORM, transposes=False, fast=False)
