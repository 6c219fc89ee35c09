"""python -m benchmarks.transpose_pad SHAPES.csv: beside CLBlast and the device's copy."""

import sys
from collections.abc import Iterator
from functools import partial

import pyopencl.array

from benchmarks import clblast, layout
from benchmarks.contest import Contender
from benchmarks.harness import Case, main
from tuner.ops.transposition import transpose


def contenders(case: Case) -> Iterator[Contender]:
    shape, values = case.shape, case.problem.values
    src = pyopencl.array.to_device(case.queue, values["src"])
    alpha = complex(values["alpha"], values["alpha_imag"])
    ours = partial(transpose, src, alpha, conjugate=bool(shape.conjugate))
    theirs = partial(clblast.transpose, case.queue, shape, alpha, src)
    # CLBlast cannot pad, so it finds the zeros in place.
    padded = layout.unwritten(case)
    padded[shape.cols :] = padded[:, shape.rows :] = 0
    return layout.beside_copy_and_clblast(case, ours, theirs, layout.unwritten(case), padded)


if __name__ == "__main__":
    sys.exit(main("transpose_pad", contenders))
