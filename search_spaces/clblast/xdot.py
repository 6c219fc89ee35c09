"""CLBlast's dot: 2 * WGS2 groups of WGS1 items, and then one group that adds their sums up."""

from dataclasses import replace

from tuner.definition import Device, Rule, Shape

from .parts import Tuned, group_fits, powers, vector_kernel


def _starts(shape: Shape, device: Device) -> list[dict[str, int]]:
    rows = ((1024, 512), (4096, 256), (64, 4)) if device.is_cpu else ((256, 512), (512, 128))
    return [{"WGS1": first, "WGS2": second} for first, second in rows]


_FORM = Tuned(
    {
        "WGS1": (powers(8, 4096), "items of a work-group of the first kernel"),
        "WGS2": (powers(1, 2048), "items of the second, and half the groups of the first"),
    },
    (
        group_fits("WGS1"),
        replace(group_fits("WGS2"), name="second work-group"),
        Rule(
            "local memory",
            lambda c, s, d: max(c.WGS1, c.WGS2) * (s.dtype.itemsize + 4) <= d.local_mem_bytes,
            "amax keeps a value and an index for each item",
        ),
    ),
    _starts,
)
KERNEL = vector_kernel(
    "xdot", "CLBlast's dot, and its other reductions", [_FORM], {"n": 2048 * 1024}
)
