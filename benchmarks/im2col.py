"""python -m benchmarks.im2col SHAPES.csv: beside CLBlast and the device's copy."""

import sys
from collections.abc import Iterator
from functools import partial

import pyopencl.array

from benchmarks import clblast, layout
from benchmarks.contest import Contender
from benchmarks.harness import Case, main
from tuner.ops.convolution import im2col


def contenders(case: Case) -> Iterator[Contender]:
    shape, values = case.shape, case.problem.values
    x = pyopencl.array.to_device(case.queue, values["x"])
    ours = partial(im2col, x, (shape.r, shape.s), *layout.window_options(case))
    theirs = partial(clblast.im2col, case.queue, shape, x)
    return layout.beside_copy_and_clblast(case, ours, theirs, layout.unwritten(case))


if __name__ == "__main__":
    sys.exit(main("im2col", contenders))
