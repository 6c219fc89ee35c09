"""CLBlast's gemv for whole tiles, where neighbouring results read neighbouring elements."""

from dataclasses import replace

from .parts import Tuned, divides, group_fits, local_memory_fits, powers, vector_kernel, whole_tiles

_WIDE = Tuned(
    {
        "WGS2": (powers(4, 1024), "items of a work-group"),
        "WPT2": (powers(1, 16), "results an item"),
        "VW2": (powers(1, 16), "vector width"),
    },
    (
        group_fits("WGS2"),
        local_memory_fits(lambda c: int(c.WGS2)),
        divides("WPT2", "VW2"),
        *(whole_tiles(side, lambda c: c.WGS2 * c.WPT2) for side in "mn"),
    ),
    lambda shape, device: [{"WGS2": 32}, {"WGS2": 256}],
    "wide",
    is_searched=False,
)
# For a transposed matrix, CLBlast tests the wrong side for whole tiles. With several results an
# item, some sizes then fail, so that form is tried only when asked for.
_ONE = {"WPT2": ((1,), "results an item"), "VW2": ((1,), "vector width")}
_FORM = replace(_WIDE, parameters={**_WIDE.parameters, **_ONE}, name="", is_searched=True)
KERNEL = vector_kernel(
    "xgemv_fast", "CLBlast's gemv for whole tiles", [_FORM, _WIDE], {"m": 2048, "n": 2048}, flip=1
)
