"""CLBlast's convolution, on the shapes and the reference of our own."""

import numpy as np

from tuner.clblast.calls import enums, sizes
from tuner.clblast.library import CONVOLUTION, CROSS_CORRELATION
from tuner.definition import Argument, Device, InputError, Shape

from ..convgemm import KERNEL as OURS
from ..shared.common import with_offset
from .accuracy import library_tolerance
from .direct import FOR_CONVOLUTION
from .parts import library_kernel

_TUNERS_OWN = {"n": 16, "c": 32, "h": 66, "w": 66, "k": 32, "r": 3, "s": 3}
# Our fields that CLBlast's routine has no argument for. It implies their defaults.
_FIXED = {
    field.name: field.default
    for field in OURS.fields
    if field.name in ("groups", "layout", "pad_bottom", "pad_right", *OURS.minor_fields)
}


def _check_shape(shape: Shape) -> None:
    for name, value in _FIXED.items():
        if shape[name] != value:
            raise InputError(
                f"CLBlast's convolution has no {name}={shape[name]}; leave it out, or tune convgemm"
            )
    OURS.check_shape(shape)


def _awkward_shape(rng: np.random.Generator) -> dict[str, int]:
    assert OURS.awkward_shape is not None
    while "pad_bottom" in (values := OURS.awkward_shape(rng)):  # the window may need that padding
        pass
    return {name: value for name, value in values.items() if name not in _FIXED}


def _arguments(shape: Shape) -> list[Argument]:
    steps = [
        getattr(shape, f"{name}_{axis}") for name in ("pad", "stride", "dilation") for axis in "hw"
    ]
    return [
        enums(CONVOLUTION if shape.flip else CROSS_CORRELATION),
        sizes(shape.c, shape.h, shape.w, shape.r, shape.s, *steps, shape.k, shape.n),
        *(argument for name in "xwy" for argument in with_offset(name)),
    ]


def _large_shapes(device: Device) -> list[dict[str, int]]:
    n = 2 if device.is_cpu else 9
    return [
        {"n": n, "c": 67, "h": 61, "w": 59, "k": 131, "r": 3, "s": 3, "pad": 1, "aligned": 0},
        {"n": n, "c": 256, "h": 32, "w": 32, "k": 256, "r": 1, "s": 1},
    ]


KERNEL = library_kernel(
    "xconvgemm",
    [FOR_CONVOLUTION],
    _arguments,
    summary="CLBlast's convgemm",
    fields=OURS.fields,
    arrays=OURS.arrays,
    inputs=OURS.inputs,
    reference=OURS.reference,
    tolerance=lambda s: library_tolerance(s, s.c * min(s.r, s.h) * min(s.s, s.w)),
    work=OURS.work,
    check_shape=_check_shape,
    default_shapes=lambda device: [_TUNERS_OWN],
    awkward_shape=_awkward_shape,
    scaled_down=lambda shape: {"n": shape.n // 4} if shape.n >= 8 else {},
    large_shapes=_large_shapes,
)
