"""The problem of the four families that omatcopy reaches: dst = alpha src, transposed or not.

CLBlast takes the fast kernels only for whole tiles at offset 0, and the padding ones otherwise.
"""

import numpy as np

from tuner.clblast.calls import enums, sizes
from tuner.clblast.definition import ClblastKernel
from tuner.clblast.library import AS_IS, ROW_MAJOR, TRANSPOSED
from tuner.definition import (
    EXACT,
    Argument,
    Array,
    Field,
    InputError,
    Scalar,
    Shape,
    Values,
    Work,
)

from ..shared.common import pick, with_offset
from .parts import Tuned, library_kernel

_PADDING_OFFSET = 64


def copy_kernel(
    name: str, summary: str, form: Tuned, *, transposes: bool, fast: bool
) -> ClblastKernel:
    def arrays(shape: Shape) -> dict[str, Array]:
        extents = (shape.rows, shape.cols)
        dst = Array(extents[::-1] if transposes else extents, shape.dtype, "output")
        return {"src": Array(extents, shape.dtype), "dst": dst}

    def arguments(shape: Shape) -> list[Argument]:
        return [
            enums(ROW_MAJOR, TRANSPOSED if transposes else AS_IS),
            sizes(shape.rows, shape.cols),
            Scalar("alpha", shape.dtype.name),
            *(*with_offset("src"), sizes(shape.cols)),
            *(*with_offset("dst"), sizes(shape.rows if transposes else shape.cols)),
        ]

    def check_shape(shape: Shape) -> None:
        if fast and transposes and shape.rows != shape.cols:
            raise InputError(
                "CLBlast's fast transpose takes only square matrices; make rows and cols equal, "
                "or tune clblast:padtranspose"
            )

    def sized(rows: int, cols: int) -> Values:
        return {"rows": rows, "cols": rows if fast and transposes else cols}

    def awkward_shape(rng: np.random.Generator) -> Values:
        whole = (32, 64, 96, 128, 256, 384) if fast else ()
        return sized(*(pick(rng, 1, 7, 16, 33, 130, *whole) for _ in range(2)))

    offset = 0 if fast else _PADDING_OFFSET
    return library_kernel(
        name,
        [form],
        arguments,
        summary=summary,
        fields=(Field("rows"), Field("cols")),
        arrays=arrays,
        inputs=lambda shape, rng: {"alpha": 2.0, "src_offset": offset, "dst_offset": offset},
        reference=lambda shape, v: {"dst": 2 * (v["src"].T if transposes else v["src"])},
        tolerance=lambda shape: EXACT,
        work=lambda shape: Work(bytes=2 * shape.rows * shape.cols * shape.dtype.itemsize),
        check_shape=check_shape,
        default_shapes=lambda device: [sized(1024, 1024)],
        awkward_shape=awkward_shape,
        large_shapes=lambda device: [sized(2048, 4096), sized(3001, 2047)],
    )
