"""CLBlast's axpy. Its copy, scal and swap take the same setting."""

from tuner.definition import Device, Shape

from .parts import Tuned, group_fits, powers, vector_kernel


def _starts(shape: Shape, device: Device) -> list[dict[str, int]]:
    rows = ((1024, 1, 1), (64, 1, 16), (256, 1, 4)) if device.is_cpu else ((256, 1, 4), (256, 2, 2))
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
