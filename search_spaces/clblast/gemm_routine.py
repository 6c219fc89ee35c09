"""The size at which CLBlast changes from one gemm kernel to the other."""

from tuner.clblast.families import SWITCH
from tuner.definition import Device

from .direct import FOR_PRODUCTS
from .parts import Tuned, after, library_kernel
from .products import PROBLEM, SWITCH_PARAMETER, arguments, telling_thresholds
from .xgemm import ALONE


def _default_shapes(device: Device) -> list[dict[str, int]]:
    sides = (64, 128, 256, 384, 512, *(() if device.is_cpu else (768, 1024, 1536, 2048)))
    return [dict.fromkeys("mnk", side) for side in sides]


_FORM = Tuned(SWITCH_PARAMETER)
KERNEL = library_kernel(
    "gemm_routine",
    [_FORM, *after(_FORM, xgemm=ALONE, xgemm_direct=FOR_PRODUCTS)],
    arguments,
    summary="CLBlast's switch between its two gemm kernels",
    default_shapes=_default_shapes,
    telling_values=lambda shapes: {SWITCH: list(telling_thresholds(shapes).values())},
    **PROBLEM,
)
