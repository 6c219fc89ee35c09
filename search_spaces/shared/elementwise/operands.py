"""One call of an element-wise kernel, as its algorithms see it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.definition import Argument, Array, Config, Shape, Step, Work, defines, load_source

from ..common import ceil_div, precision_define, with_offset
from .layouts import Tensor

COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
ToOptions = Callable[[Mapping[str, object]], tuple[str, ...]]


@dataclass(frozen=True)
class Operands:
    shape: Shape
    tensors: dict[str, Tensor]
    """By their arrays' names: two inputs, then the output."""
    op: str
    relu: int = 0

    @property
    def out(self) -> Tensor:
        return self.tensors["out"]

    @property
    def layouts(self) -> set[str]:
        return {each.layout for each in self.tensors.values()}

    @property
    def arrays(self) -> dict[str, Array]:
        dtype = self.shape.dtype
        arrays = {name: Array(each.sizes, dtype) for name, each in self.tensors.items()}
        result = np.int32 if self.op in COMPARISONS else dtype
        return arrays | {"out": Array(self.out.sizes, result, "output")}

    @property
    def work(self) -> Work:
        return Work(0, sum(array.bytes for array in self.arrays.values()))

    @property
    def block_quads(self) -> int:
        return 4 if "c16" in self.layouts else 1

    @property
    def pixels(self) -> int:
        s = self.shape
        if self.out.layout == "nchw":
            return ceil_div(s.n * s.c * s.h * s.w, 4)
        return int(s.h * (self.out.left + s.w + self.out.right))

    @property
    def broadcasts(self) -> bool:
        return any(each.repeats for each in self.tensors.values())

    @property
    def args(self) -> list[Argument]:
        return [arg for name in self.tensors for arg in with_offset(name)]

    @property
    def sizes(self) -> dict[str, Any]:
        s = self.shape
        return {"BATCH": s.n, "CHANNELS": s.c, "HEIGHT": s.h, "WIDTH": s.w, "ALIGNED": s.aligned}

    @property
    def arithmetic(self) -> dict[str, Any]:
        values = {f"OP_{self.op}": 1, "RELU": self.relu, "COMPARES": self.op in COMPARISONS}
        return values | {"INTEGER": self.shape.precision == "int32"}

    def step(self, file: str, c: Config, tile_pixels: int, to_options: ToOptions = defines) -> Step:
        s, is_flat = self.shape, self.out.layout == "nchw"
        blocks = 1 if is_flat else ceil_div(s.c, 4 * self.block_quads)
        walk = {"PIXELS": self.pixels, "BLOCKS": blocks, "BLOCK_QUADS": self.block_quads}
        values = self.sizes | walk | self.arithmetic
        for prefix, each in zip(("A", "B", "OUT"), self.tensors.values(), strict=True):
            values[f"{prefix}_LAYOUT"] = each.layout.upper()
            values |= {f"{prefix}_LEFT": each.left, f"{prefix}_RIGHT": each.right}
        options = to_options({**c} | values | precision_define(s))
        groups = (1 if is_flat else s.n * blocks) * ceil_div(self.pixels, tile_pixels)
        grid = [groups * c.GROUP], [c.GROUP]
        return Step(load_source(file), "elementwise", self.args, *grid, options)


OperandsOf = Callable[[Shape], Operands]
