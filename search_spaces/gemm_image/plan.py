"""The steps of gemm_image: for each block, the copies to images and the product."""

import itertools
import math
from dataclasses import dataclass

from tuner.definition import (
    Argument,
    Config,
    Constant,
    Device,
    Image,
    Plan,
    Scratch,
    Shape,
    Step,
    load_source,
)

from ..shared import matrices, subgroups
from ..shared.common import ceil_div, precision_define, round_up, with_offset

B_FORMS = ("scalar", "vector", "buffer")
_COPY_GROUP = (16, 8)
Sizes = dict[str, int]
"""A number for each of the axes m, n and k."""


def a_along_k(c: Config, shape: Shape) -> bool:
    return bool(shape.trans_a == c.TURN_A)


def b_along_k(c: Config, shape: Shape) -> bool:
    return bool(shape.trans_b != c.TURN_B)


def largest_block(device: Device) -> int:
    """The side of a square of floats that fits an image, and memory with room to spare."""
    size = min(device.max_alloc_bytes, device.global_mem_bytes // 16)
    return min(*device.max_image_size, math.isqrt(size // 4), 2**15)


def group_tile(c: Config) -> Sizes:
    return {"m": c.TILE_M * c.GROUP_M, "n": c.TILE_N * c.GROUP_N, "k": c.TILE_K}


def _block_side(extent: int, tile: int, most: int) -> int:
    """Whole tiles, for the fewest blocks and those as even as can be."""
    blocks = ceil_div(extent, most // tile * tile)
    return round_up(ceil_div(extent, blocks), tile)


@dataclass(frozen=True)
class _Copy:
    """From the array `name` to its image. `axes` are the image's x and y."""

    name: str
    axes: str
    steps: tuple[int, int]
    image: Image

    def args(self, origin: Sizes, extent: Sizes) -> list[Argument]:
        first = sum(origin[axis] * step for axis, step in zip(self.axes, self.steps, strict=True))
        part = Constant("int32", [first, *(extent[axis] for axis in self.axes), 0])
        return [*with_offset(self.name), part, Constant("int32", list(self.steps)), self.image]


def _copies(c: Config, shape: Shape, block: Sizes) -> list[_Copy]:
    held = [("a", "km" if a_along_k(c, shape) else "mk", c.TURN_A, 1)]
    if c.B_FORM != "buffer":
        channels = 4 if c.B_FORM == "vector" else 1
        held.append(("b", "kn" if b_along_k(c, shape) else "nk", c.TURN_B, channels))
    copies = []
    for name, axes, is_turned, channels in held:
        ld = matrices.matrix(shape, name).ld
        image = Image(f"{name}_image", block[axes[0]] // channels, block[axes[1]], channels)
        copies.append(_Copy(name, axes, (ld, 1) if is_turned else (1, ld), image))
    return copies


def _options(c: Config, shape: Shape, device: Device, block: Sizes) -> tuple[str, ...]:
    values = {name: c[name] for name in c.keys() if not name.startswith("TURN_")}  # noqa: SIM118
    values |= {f"SIZE_{axis.upper()}": shape.values[axis] for axis in "mnk"}
    values |= {f"LD{name.upper()}": matrices.matrix(shape, name).ld for name in "bc"}
    values |= {
        "B_FORM": B_FORMS.index(c.B_FORM) + 1,
        "A_ALONG_K": a_along_k(c, shape),
        "B_ALONG_K": b_along_k(c, shape),
        "BLOCK_N": block["n"],
        "BLOCK_K": block["k"],
        "ALPHA_ONE": shape.alpha_one,
        "BETA_ZERO": shape.beta_zero,
    }
    return subgroups.options(c, device, values | precision_define(shape))


def plan(c: Config, shape: Shape, device: Device) -> Plan:
    size: Sizes = {"m": shape.m, "n": shape.n, "k": shape.k}
    tile = group_tile(c)
    block = {axis: _block_side(size[axis], tile[axis], largest_block(device)) for axis in size}
    source, options = load_source("gemm_image.cl"), _options(c, shape, device, block)
    copies = _copies(c, shape, block)
    copy_group = _COPY_GROUP if device.fits_group(*_COPY_GROUP) else None
    operands: list[Argument] = [copy.image for copy in copies]
    operands += with_offset("b") if c.B_FORM == "buffer" else ()
    operands += *with_offset("c"), *matrices.factors(shape)
    parts = [Scratch("parts", 4 * block["m"] * block["n"])] if block["k"] < shape.k else []

    steps = []
    held: dict[str, list[Argument]] = {}
    for corner in itertools.product(*(range(0, size[axis], block[axis]) for axis in size)):
        origin = dict(zip(size, corner, strict=True))
        extent = {axis: min(block[axis], size[axis] - origin[axis]) for axis in size}
        for copy in copies:
            args, image = copy.args(origin, extent), copy.image
            if held.get(copy.name) != args:  # else the image still holds this block
                held[copy.name] = args
                entry = "copy_to_vectors" if image.channels == 4 else "copy_to_scalars"
                pixels = (image.width, image.height)
                steps.append(Step(source, entry, args, pixels, copy_group, options))
        args = [*operands, Constant("int32", [*corner, 0]), *parts]
        items = (ceil_div(extent["n"], c.TILE_N) * c.SUBGROUP_SIZE, ceil_div(extent["m"], c.TILE_M))
        group = (c.GROUP_N * c.SUBGROUP_SIZE, c.GROUP_M)
        steps.append(Step(source, "gemm_image", args, items, group, options))
    return Plan(steps, ("images", *subgroups.needs(c, device)))
