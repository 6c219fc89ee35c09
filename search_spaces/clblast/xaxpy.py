"""CLBlast's axpy. Its copy, scal and swap take the same setting."""

from tuner.definition import Device, Shape

from .parts import Tuned, group_fits, powers, vector_kernel


def _starts(shape: Shape, device: Device) -> list[dict[str, int]]:
    # A CPU's compiler packs a group's items into vectors, and gathers if they hold vectors already.
    # So either the group is too small for that, or its items are narrow.
    rows = ((8, 1, 16), (1024, 4, 2), (1024, 1, 1)) if device.is_cpu else ((256, 1, 4), (256, 2, 2))
    return [dict(zip(("WGS", "WPT", "VW"), row, strict=True)) for row in rows]


_FORM = Tuned(
    {
        "WGS": (powers(8, 4096), "items of a work-group"),
        "WPT": (powers(1, 16), "vectors an item"),
        "VW": (powers(1, 16), "vector width"),
    },
    (group_fits("WGS"),),
    _starts,
)
KERNEL = vector_kernel("xaxpy", "CLBlast's axpy", [_FORM], {"n": 4096 * 1024})
