"""A and B seen alike, whatever their transposes: the counterpart of kernels/gemm_operands.h."""

from dataclasses import dataclass

from tuner.definition import Argument, Config, Constant, Parameter, Scratch, Shape

from ..common import aligned_width, with_offset
from ..matrices import Matrix, factors, matrix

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
        return self.stored.batch if self.stored.stride else 1

    def is_packed(self, c: Config) -> bool:
        return bool(c.PACK_A if self.name == "a" else c.PACK_B)

    def args(self, packed: Scratch | None) -> tuple[Argument, Argument]:
        return (packed, Constant("int32", [0])) if packed else with_offset(self.name)


def operands(shape: Shape) -> tuple[Operand, Operand]:
    return (
        Operand("a", matrix(shape, "a"), shape.m, not shape.trans_a),
        Operand("b", matrix(shape, "b"), shape.n, bool(shape.trans_b)),
    )


def result_args(shape: Shape) -> tuple[Argument, ...]:
    return (*with_offset("c"), *factors(shape))


def access_width(shape: Shape, stored: Matrix, most: int) -> int:
    return aligned_width(shape, most, stored.columns, stored.ld, stored.stride)


def layout_defines(shape: Shape) -> dict[str, int]:
    c = matrix(shape, "c")
    values = {"BATCH": c.batch, "LDC": c.ld, "C_STRIDE": c.stride, "BETA_ZERO": shape.beta_zero}
    for each in operands(shape):
        name, ld = each.name.upper(), each.stored.ld
        values |= {
            f"{name}_LINE_STEP": ld if each.along_k else 1,
            f"{name}_K_STEP": 1 if each.along_k else ld,
            f"{name}_STRIDE": each.stored.stride,
        }
    return values
