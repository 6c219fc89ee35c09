"""CLBlast's ger. Its symmetric and Hermitian rank updates take the same setting."""

from tuner.definition import Device, Shape

from .parts import Tuned, group_fits, powers, vector_kernel


def _starts(shape: Shape, device: Device) -> list[dict[str, int]]:
    rows = ((1024, 4, 1), (256, 1, 4), (512, 2, 2)) if device.is_cpu else ((128, 2, 2), (64, 4, 4))
    return [dict(zip(("WGS1", "WGS2", "WPT"), row, strict=True)) for row in rows]


_FORM = Tuned(
    {
        "WGS1": (powers(2, 2048), "items along a row"),
        "WGS2": (powers(1, 256), "items along a column"),
        "WPT": (powers(1, 8), "an item's elements along each side"),
    },
    (group_fits("WGS1", "WGS2"),),
    _starts,
)
KERNEL = vector_kernel("xger", "CLBlast's rank-one update", [_FORM], {"m": 1024, "n": 1024})
