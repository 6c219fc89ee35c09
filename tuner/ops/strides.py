"""Reads a matrix product's shape from its arrays' axes and strides, so that no view is copied."""

from typing import Any, NamedTuple

import numpy as np

from tuner.definition.kernel import Values
from tuner.errors import InputError


class Stack(NamedTuple):
    """Matrices as they lie in memory. Steps are in elements."""

    rows: int
    columns: int
    """Of the matrix that is multiplied, after any transpose."""
    is_transposed: bool
    ld: int
    batches: tuple[int, ...]
    steps: tuple[int, ...]

    @property
    def stored(self) -> tuple[int, int]:
        return (self.columns, self.rows) if self.is_transposed else (self.rows, self.columns)

    def step(self, axis: int) -> int:
        """Along a batch axis, counted from the end; 0 where it is broadcast."""
        return self.steps[axis] if len(self.batches) >= -axis and self.batches[axis] > 1 else 0


class _Axis(NamedTuple):
    length: int
    a: int
    b: int
    c: int


def stack_of(name: str, array: Any, transpose: bool = False) -> Stack:
    *batches, rows, columns = array.shape
    *steps, down, across = (stride // array.dtype.itemsize for stride in array.strides)
    is_even = not any(stride % array.dtype.itemsize for stride in array.strides)
    if down == 1 and across >= max(2, rows):
        is_flipped, ld = True, across if columns > 1 else rows
    elif (across == 1 or columns == 1) and (down >= columns or rows == 1):
        is_flipped, ld = False, down if rows > 1 else columns
    else:
        is_even = False
    if 0 in array.shape:
        raise InputError(f"{name} has the empty shape {array.shape}; give it at least one element")
    if not is_even or min(steps, default=0) < 0:
        raise InputError(
            f"{name} is not contiguous along its rows or its columns; pass a copy that is"
        )
    sizes = (columns, rows) if transpose else (rows, columns)
    return Stack(*sizes, is_flipped != transpose, ld, tuple(batches), tuple(steps))


def result_axes(a: Stack, b: Stack) -> tuple[int, ...]:
    if a.columns != b.rows:
        raise InputError(
            f"cannot multiply {a.rows} x {a.columns} by {b.rows} x {b.columns}; the inner sizes "
            "must agree, so check trans_a and trans_b"
        )
    try:
        batches = np.broadcast_shapes(a.batches, b.batches) if a.batches or b.batches else ()
    except ValueError:
        in_a, in_b = (" x ".join(map(str, each.batches)) for each in (a, b))
        raise InputError(f"a holds {in_a} matrices and b {in_b}; use equal batches") from None
    return (*batches, a.rows, b.columns)


def new_stack(axes: tuple[int, ...]) -> Stack:
    *batches, rows, columns = axes
    steps = [rows * columns]
    for count in reversed(batches[1:]):
        steps.insert(0, count * steps[0])
    return Stack(rows, columns, False, columns, tuple(batches), tuple(steps))


def product_fields(a: Stack, b: Stack, c: Stack) -> list[Values]:
    """The shapes that state this product, the preferred one first.

    A batch that shares one `b`, and whose rows are evenly spaced, is also one taller product.
    """
    axes: list[_Axis] = []
    for at in range(-1, -len(c.batches) - 1, -1):  # the innermost first
        axis = _Axis(c.batches[at], a.step(at), b.step(at), c.step(at))
        if axes and axis[1:] == tuple(axes[-1].length * step for step in axes[-1][1:]):
            axes[-1] = axes[-1]._replace(length=axes[-1].length * axis.length)
        elif axis.length > 1:
            axes.append(axis)
    forms = [(a, c, axes)]
    if axes and not axes[0].b and not a.is_transposed:
        length, step_a, _, step_c = axes[0]
        lda, ldc = (a.ld, c.ld) if a.rows > 1 else (step_a, step_c)
        rows_continue = (step_a, step_c) == (a.rows * lda, a.rows * ldc)
        if rows_continue and lda >= a.columns and ldc >= c.columns:
            tall_a = a._replace(rows=length * a.rows, ld=lda)
            tall_c = c._replace(rows=length * a.rows, ld=ldc)
            forms.insert(0, (tall_a, tall_c, axes[1:]))
    if len(forms[0][2]) > 2:
        raise InputError("these strides make more than two batch axes; pass contiguous copies")
    return [_fields(left, b, result, rest) for left, result, rest in forms if len(rest) <= 2]


def _fields(a: Stack, b: Stack, c: Stack, axes: list[_Axis]) -> Values:
    """What the defaults imply is left out, so that the same work always has the same key."""
    fields = {"m": a.rows, "n": b.columns, "k": a.columns}
    fields |= {"trans_a": int(a.is_transposed), "trans_b": int(b.is_transposed)}
    for name, stack in zip("abc", (a, b, c), strict=True):
        rows, columns = stack.stored
        if stack.ld != columns:
            fields[f"ld{name}"] = stack.ld
        inner = rows * stack.ld
        for axis, count, prefix in zip(axes, ("batch", "outer"), ("", "outer_"), strict=False):
            fields[count], step = axis.length, getattr(axis, name)
            if step != inner:
                fields[f"{prefix}stride_{name}"] = step
            inner = axis.length * step or inner
    return fields
