"""Where the matrices of a transpose lie in their two buffers."""

from dataclasses import dataclass

from tuner.definition import Field, InputError, Shape

from ..shared.common import ALIGNED

# A size of 0 stands for the tight one, which the other fields imply.
FIELDS = (
    Field("rows"),
    Field("cols"),
    *(Field(name, 0, minimum=0) for name in ("dst_rows", "dst_cols", "src_ld", "dst_ld")),
    Field("triangle", "full", choices=("full", "upper", "lower")),
    Field("conjugate", 0, choices=(0, 1)),
    Field("batch", 1),
    *(Field(f"{side}_stride", 0, minimum=0) for side in ("src", "dst")),
    Field("listed", 0, choices=(0, 1)),
    *(Field(f"{side}_size", 0, minimum=0) for side in ("src", "dst")),
    ALIGNED,
)


@dataclass(frozen=True)
class Side:
    rows: int
    cols: int
    ld: int
    stride: int
    size: int
    """The elements in the buffer."""

    @property
    def span(self) -> int:
        """From a matrix's first element to its last."""
        return (self.rows - 1) * self.ld + self.cols

    @property
    def sizes(self) -> tuple[int, ...]:
        """The array's shape: flat, unless it is just one matrix."""
        return (self.rows, self.cols) if self.size == self.rows * self.cols else (self.size,)


def sides(shape: Shape) -> tuple[Side, Side]:
    return (
        _side(shape, "src", shape.rows, shape.cols),
        _side(shape, "dst", shape.dst_rows or shape.cols, shape.dst_cols or shape.rows),
    )


def check_layout(shape: Shape) -> None:
    for name, side in zip(("src", "dst"), sides(shape), strict=True):
        if 0 < int(shape.values[f"{name}_ld"]) < side.cols:
            raise InputError(
                f"{name}_ld is less than the {side.cols} elements in a row of {name}; "
                "raise it or leave it out"
            )
        if shape.values[f"{name}_size"] and not shape.listed:
            raise InputError(f"{name}_size is for a list of offsets; add listed=1 or leave it out")
        if shape.values[f"{name}_stride"] and shape.listed:
            raise InputError(f"a list of offsets has no {name}_stride; leave out one of them")
        if side.size < side.span:
            raise InputError(f"{name}_size is less than one matrix, {side.span}; raise it")
    dst = sides(shape)[1]
    if shape.listed and dst.size < shape.batch * dst.rows * dst.cols:
        raise InputError(f"dst_size cannot hold {shape.batch} matrices; raise it")
    side_by_side = dst.cols <= dst.stride <= (dst.ld - dst.cols) // max(1, shape.batch - 1)
    if shape.batch > 1 and dst.stride < dst.span and not side_by_side:
        raise InputError(
            f"with dst_stride={dst.stride} the matrices of dst overlap; use at least {dst.span}"
        )


def _side(shape: Shape, name: str, rows: int, cols: int) -> Side:
    ld, stride, size = (int(shape.values[f"{name}_{part}"]) for part in ("ld", "stride", "size"))
    # An unused stride is reduced, so that it cannot overflow an index or break alignment.
    ld = ld if ld and rows > 1 else cols
    stride = stride if stride and shape.batch > 1 else rows * ld
    return Side(rows, cols, ld, stride, size or (shape.batch - 1) * stride + (rows - 1) * ld + cols)
