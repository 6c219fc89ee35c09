"""A and B seen alike, whatever their transposes: the counterpart of gemm_operands.h."""

from dataclasses import dataclass
from typing import Any

from tuner.definition import Argument, Config, Constant, Parameter, Scratch, Shape, surely

from ..shared import epilogue
from ..shared.common import aligned_width, with_offset
from ..shared.matrices import Matrix, factors, matrix

PACKING = [Parameter(f"PACK_{name}", (0, 1), 0, f"1 repacks {name} first") for name in "AB"]


@dataclass(frozen=True)
class Operand:
    """`lines` rows of op(A) or columns of op(B), each of which may be stored `along_k`."""

    name: str
    stored: Matrix
    lines: int
    along_k: bool

    @property
    def copies(self) -> int:
        return 1 if self.stored.is_shared else self.stored.products

    def is_packed(self, c: Config) -> bool:
        return bool(c.PACK_A if self.name == "a" else c.PACK_B)

    def is_prepared(self, shape: Shape) -> bool:
        return self.name == "b" and bool(shape.prepared)

    def args(self, packed: Scratch | None) -> tuple[Argument, Argument]:
        return (packed, Constant("int32", [0])) if packed else with_offset(self.name)


def operands(shape: Shape) -> tuple[Operand, Operand]:
    return (
        Operand("a", matrix(shape, "a"), shape.m, not shape.trans_a),
        Operand("b", matrix(shape, "b"), shape.n, bool(shape.trans_b)),
    )


def result_args(shape: Shape) -> tuple[Argument, ...]:
    return (*with_offset("c"), *factors(shape), *epilogue.args(shape))


def access_width(shape: Shape, stored: Matrix, most: int) -> int:
    return aligned_width(shape, most, stored.columns, stored.ld, stored.stride, stored.outer_stride)


def products(shape: Shape) -> int:
    count: int = shape.outer * shape.batch
    return count


def layout_defines(shape: Shape) -> dict[str, Any]:
    values = {"BATCH": products(shape), "LDC": matrix(shape, "c").ld, "BETA_ZERO": shape.beta_zero}
    for each in operands(shape):
        name, ld = each.name.upper(), each.stored.ld
        values |= {
            f"{name}_LINE_STEP": ld if each.along_k else 1,
            f"{name}_K_STEP": 1 if each.along_k else ld,
            f"{name}_SHARED": each.stored.is_shared,
        }
    stored = {name.upper(): matrix(shape, name) for name in "abc"}
    values |= {f"{name}_STRIDE": each.stride for name, each in stored.items()}
    if not surely(shape.outer == 1):
        values["INNER_BATCH"] = shape.batch
        values |= {f"{name}_OUTER_STRIDE": each.outer_stride for name, each in stored.items()}
    return values | epilogue.macros(shape)
