"""CLBlast's gemv for whole tiles, where each result reads along the stored rows."""

from tuner.definition import Device, Rule, Shape

from .parts import Tuned, divides, group_fits, local_memory_fits, powers, vector_kernel, whole_tiles


def _starts(shape: Shape, device: Device) -> list[dict[str, int]]:
    rows = ((16, 16, 16), (16, 16, 8), (32, 16, 4)) if device.is_cpu else ((32, 32, 4), (64, 32, 4))
    return [dict(zip(("WGS3", "WPT3", "VW3"), row, strict=True)) for row in rows]


_FORM = Tuned(
    {
        "WGS3": (powers(4, 512), "items of a work-group"),
        "WPT3": (powers(1, 64), "elements of a row in a tile"),
        "VW3": (powers(1, 16), "vector width"),
    },
    (
        group_fits("WGS3"),
        local_memory_fits(lambda c: c.WGS3 * (1 + c.WPT3)),
        divides("WPT3", "VW3"),
        Rule(
            "tile", lambda c, s, d: c.WGS3 >= c.WPT3, "the items load a tile's part of the vector"
        ),
        whole_tiles("m", lambda c: c.WGS3 * c.WPT3),
        whole_tiles("n", lambda c: int(c.WGS3)),
    ),
    _starts,
)
KERNEL = vector_kernel(
    "xgemv_fast_rot", "CLBlast's gemv for whole tiles, along rows", [_FORM], {"m": 2048, "n": 2048}
)
