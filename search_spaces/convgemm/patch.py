"""Convolution from patches, on Hopper's matrix units: see kernels/conv/convgemm_patch.cl."""

from tuner.definition import Shape

from ..shared.patches import Layer, patch_algorithm
from ..shared.windows import axes
from .layout import channels, filters


def _layer(shape: Shape) -> Layer:
    return Layer(*axes(shape), channels(shape), filters(shape), macros={"FLIP": shape.flip})


PATCH = patch_algorithm("convgemm_patch.cl", _layer)
