"""CLBlast's general matrix-vector kernel, which its banded and triangular routines run too."""

from .parts import Tuned, group_fits, local_memory_fits, powers, vector_kernel

FORM = Tuned(
    {
        # The kernel takes 32 elements at a time.
        "WGS1": ((32, 64, 96, 128, 192, 256, 512, 1024), "items of a work-group"),
        "WPT1": (powers(1, 16), "results an item"),
    },
    (group_fits("WGS1"), local_memory_fits(lambda c: int(c.WGS1))),
    lambda shape, device: [{"WGS1": 32}, {"WGS1": 256, "WPT1": 4 if device.is_cpu else 1}],
)
KERNEL = vector_kernel(
    "xgemv", "CLBlast's gemv for any matrix", [FORM], {"m": 2048, "n": 2048}, flip=1, offset=64
)
