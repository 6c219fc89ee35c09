"""CLBlast's fast copy. Its im2col and col2im take their work-group from it too."""

from .copies import copy_kernel
from .parts import Tuned, group_fits, powers, whole_tiles

_FORM = Tuned(
    {
        "COPY_DIMX": (powers(4, 256), "items along a row"),
        "COPY_DIMY": (powers(1, 32), "items along a column"),
        "COPY_VW": (powers(1, 16), "vector width"),
        "COPY_WPT": (powers(1, 16), "rows an item"),
    },
    (
        group_fits("COPY_DIMX", "COPY_DIMY"),
        whole_tiles("cols", lambda c: c.COPY_VW * c.COPY_DIMX),
        whole_tiles("rows", lambda c: c.COPY_WPT * c.COPY_DIMY),
    ),
    lambda shape, device: [{"COPY_DIMX": 32, "COPY_VW": 16 if device.is_cpu else 4}],
)
KERNEL = copy_kernel("copy", "CLBlast's copy of whole tiles", _FORM, transposes=False, fast=True)
