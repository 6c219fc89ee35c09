"""The block in which CLBlast's trsv substitutes. Between two blocks, it calls gemv."""

from .parts import Tuned, after, group_fits, local_memory_fits, vector_kernel
from .xgemv import FORM as GEMV

_FORM = Tuned(
    {
        "TRSV_BLOCK_SIZE": (
            (8, 16, 24, 32, 48, 64, 96, 128, 192, 256),
            "unknowns solved in a launch",
        )
    },
    (
        group_fits("TRSV_BLOCK_SIZE"),
        local_memory_fits(lambda c: c.TRSV_BLOCK_SIZE * (c.TRSV_BLOCK_SIZE + 1)),
    ),
    lambda shape, device: [{"TRSV_BLOCK_SIZE": 64}],
)
KERNEL = vector_kernel(
    "trsv_routine", "CLBlast's trsv", [_FORM, *after(_FORM, xgemv=GEMV)], {"n": 1024}, flip=2
)
