"""Winograd's method around one of gemm's algorithms: see convgemm_winograd_gemm.cl."""

from collections.abc import Sequence
from dataclasses import replace

from tuner.definition import Algorithm, Device, Scratch, Shape, Step, defines, load_source

from .. import gemm
from ..shared.common import ceil_div, real_bytes, round_up, scratch_fits
from ..shared.through_gemm import product_shape, through_gemm
from ..shared.windows import is_nhwc, out_plane
from . import winograd_tiling as winograd
from .winograd_tiling import Tiling, Transformed

# Smaller tiles move too much for what they save, and larger ones have three times the error.
_TILING = Tiling(4, 4)
_ITEMS, _WARP, _PLANE_LANES = 128, 32, 8
# With fewer channels or filters, or fewer outputs for each filter, the transforms eat the gain.
_LEAST_DEPTH, _LEAST_DEPTH_ON_UNITS = 32, 96
_LEAST_PIXELS = 512


def _as_gemm(shape: Shape) -> Shape:
    sizes = {"m": winograd.tile_count(_TILING, shape), "n": shape.k, "k": shape.c}
    return product_shape(shape, **sizes, trans_b=1, batch=_TILING.points, prepared=shape.prepared)


def _elements(shape: Shape) -> dict[str, int]:
    rows = _TILING.points * winograd.tile_count(_TILING, shape)
    windows = _TILING.points * shape.k * shape.c
    return {"patches": rows * shape.c, "windows": windows, "sums": rows * shape.k}


def _operands(shape: Shape) -> dict[str, Scratch]:
    sizes = _elements(shape).items()
    scratch = (Scratch(f"winograd_{name}", count * real_bytes(shape)) for name, count in sizes)
    return dict(zip("abc", scratch, strict=True))


def _transformed(product: Sequence[Step], shape: Shape, device: Device) -> list[Step]:
    lanes = _WARP if is_nhwc(shape) else _PLANE_LANES
    values = _TILING.values | winograd.constants(_TILING, shape) | winograd.widths(_TILING, shape)
    options = defines(values | {"LANES": lanes, "TRANSFORM_ITEMS": _ITEMS})
    source = load_source("convgemm_winograd_gemm.cl")
    patches, windows, sums = _operands(shape).values()
    tiles = round_up(winograd.tile_count(_TILING, shape), _WARP // lanes)
    inputs = (
        Transformed(windows, ceil_div(shape.k * shape.c, _ITEMS)),
        Transformed(patches, ceil_div(tiles * round_up(shape.c, lanes), _ITEMS)),
    )
    output, items = (sums, *winograd.last_args(shape)), tiles * round_up(shape.k, lanes)
    return [
        *winograd.input_steps(shape, source, options, _ITEMS, *inputs),
        *product,
        Step(source, "winograd_output", output, [items], [_ITEMS], options),
    ]


def _fits(shape: Shape, device: Device) -> bool:
    """The transformed values keep the arrays' type, so that must have digits to spare."""
    return (
        shape.precision in ("fp32", "fp64")
        and winograd.applies(shape)
        and _TILING in winograd.tilings(shape)
        and device.fits_group(_ITEMS)
        and scratch_fits(device, sum(_elements(shape).values()), real_bytes(shape))
    )


def _around(algorithm: Algorithm) -> Algorithm:
    lent = through_gemm(algorithm, _as_gemm, _operands, _transformed, _fits)

    def suits(shape: Shape, device: Device) -> bool:
        if algorithm.portable and not is_nhwc(shape):  # `winograd` is made for that
            return False
        depth = _LEAST_DEPTH if algorithm.portable else _LEAST_DEPTH_ON_UNITS
        is_large = min(shape.c, shape.k) >= depth and shape.n * out_plane(shape) >= _LEAST_PIXELS
        return is_large and lent.suits(shape, device)

    return replace(lent, name=f"winograd_{lent.name}", suits=suits)


WINOGRAD_GEMM = tuple(map(_around, (gemm.TILED, gemm.MATRIX, gemm.HOPPER)))
