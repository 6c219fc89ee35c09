"""CLBlast's fast transpose."""

from .copies import copy_kernel
from .parts import Tuned, group_fits, local_memory_fits, powers, whole_tiles

_FORM = Tuned(
    {
        "TRA_DIM": (powers(1, 64), "items along each side"),
        "TRA_WPT": (powers(1, 16), "an item's elements along each side"),
        "TRA_PAD": ((0, 1, 2), "padding of the tile's rows"),
        "TRA_SHUFFLE": ((0, 1), "1 takes the tiles diagonally"),
    },
    (
        group_fits("TRA_DIM", "TRA_DIM"),
        local_memory_fits(lambda c: c.TRA_WPT**2 * c.TRA_DIM * (c.TRA_DIM + c.TRA_PAD)),
        whole_tiles("rows", lambda c: c.TRA_WPT * c.TRA_DIM),
    ),
    lambda shape, device: [{"TRA_DIM": 4 if device.is_cpu else 16, "TRA_WPT": 4, "TRA_PAD": 1}],
)
KERNEL = copy_kernel(
    "transpose", "CLBlast's transpose of whole tiles", _FORM, transposes=True, fast=True
)
