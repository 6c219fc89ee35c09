"""The size at which CLBlast changes from one stock gemm kernel to the other."""

from tuner.clblast.families import SWITCH
from tuner.definition import Device

from .parts import Tuned, library_kernel
from .products import PROBLEM, SWITCH_PARAMETER, arguments, telling_thresholds


def _default_shapes(device: Device) -> list[dict[str, int]]:
    sides = (64, 128, 256, 384, 512, *(() if device.is_cpu else (768, 1024, 1536, 2048)))
    return [dict.fromkeys("mnk", side) for side in sides]


KERNEL = library_kernel(
    "gemm_routine",
    [Tuned(SWITCH_PARAMETER)],
    arguments,
    summary="CLBlast's switch between its two gemm kernels",
    default_shapes=_default_shapes,
    telling_values=lambda shapes: {SWITCH: list(telling_thresholds(shapes).values())},
    **PROBLEM,
)
